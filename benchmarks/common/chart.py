"""Draws the speed benchmark's results."""

_LABELS = {"latency": "one client", "throughput": "8 clients", "long": "one long recording"}
_COLOURS = {"earful": "#0f766e", "onnx-asr": "#b45309", "faster-whisper": "#6b7280"}


def draw_chart(results, path):
    import matplotlib
    from matplotlib.figure import Figure

    rows = [row for row in results["comparisons"] if row["workload"] in _LABELS]
    figure = Figure(figsize=(7, 1.2 + 0.8 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, (name, colour) in enumerate(_COLOURS.items()):
        speeds = {
            at + 0.27 * (place - 1): row["medians"][name]["times_real_time"]
            for at, row in enumerate(rows)
            if name in row["medians"]
        }
        if speeds:
            label = "Earful" if name == "earful" else name
            bars = axes.barh(list(speeds), list(speeds.values()), 0.25, color=colour, label=label)
            axes.bar_label(bars, fmt="%.1f", padding=4)
    axes.set_yticks(range(len(rows)), [f"{r['model']}: {_LABELS[r['workload']]}" for r in rows])
    axes.invert_yaxis()
    machine = results["machine"]
    axes.set_xlabel(f"times real time, {machine['cpu']}, {machine['cores']} cores")
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside upper center", ncols=len(_COLOURS))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
