# The last stage, `cpu`, is the default. `--target cuda` is for NVIDIA GPUs, and `--target ray` for
# the nodes of a Ray cluster.
FROM python:3.11-slim AS wheel
COPY pyproject.toml setup.py README.md LICENSE /source/
COPY src /source/src
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM python:3.11-slim AS base
RUN useradd --create-home --uid 1000 earful && install -d -o earful /data
COPY --from=wheel /wheel /wheel
COPY constraints.txt /wheel/
ENV PIP_NO_CACHE_DIR=1
RUN pip install --constraint /wheel/constraints.txt "$(echo /wheel/*.whl)[wyoming]"
ENV EARFUL_HOST=0.0.0.0 EARFUL_CACHE_DIR=/data/cache EARFUL_DATA_DIR=/data/jobs HF_HOME=/data/hub
VOLUME /data
EXPOSE 8080
# The start period is long because the first start downloads the model.
HEALTHCHECK --start-period=15m CMD ["python", "-c", \
  "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health', timeout=5)"]
ENTRYPOINT ["earful"]
CMD ["serve"]

# PyTorch's wheel brings CUDA's libraries, and the container runtime brings the driver. The GGUF
# engine runs on Vulkan instead, whose NVIDIA driver needs these three libraries and `graphics`.
FROM base AS cuda
RUN apt-get update && apt-get install -y --no-install-recommends libvulkan1 libegl1 libxext6 \
  && rm -rf /var/lib/apt/lists/*
# The usual wheel needs a Turing card and driver 580. For older ones, set this to the address of
# PyTorch's index of cu126 wheels.
ARG TORCH_INDEX=
RUN pip install --constraint /wheel/constraints.txt ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} \
  "$(echo /wheel/*.whl)[gpu]"
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics
USER 1000

# KubeRay's probes call wget.
FROM base AS ray
RUN apt-get update && apt-get install -y --no-install-recommends wget \
  && rm -rf /var/lib/apt/lists/*
RUN pip install --constraint /wheel/constraints.txt "$(echo /wheel/*.whl)[ray]"
USER 1000

FROM base AS cpu
USER 1000
