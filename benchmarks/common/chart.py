"""Draws the speed benchmark's ratios."""

_LABELS = {
    "latency": "one client, latency",
    "throughput": "8 clients, throughput",
    "long": "one long recording",
}


def draw_chart(results, peer, path):
    import matplotlib
    from matplotlib.figure import Figure

    rows = results["comparisons"][::-1]
    figure = Figure(figsize=(7, 1.2 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{row['model']}: {_LABELS[row['workload']]}" for row in rows]
    bars = axes.barh(labels, [row["ratio"][peer] for row in rows], color="#0f766e", height=0.6)
    axes.bar_label(bars, fmt="%.1f×", padding=4)
    axes.axvline(1, color="#b45309", linestyle="--", label="faster-whisper (int8)")
    axes.set_xlabel(
        f"times faster-whisper, {results['machine']['cpu']}, {results['machine']['cores']} cores"
    )
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
