# Builds the CPU image by default. `--target cuda` builds the image for NVIDIA GPUs.
FROM python:3.11-slim AS base
RUN useradd --create-home --uid 1000 earful && install -d -o earful /data
COPY pyproject.toml setup.py constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[wyoming]'
ENV EARFUL_HOST=0.0.0.0 EARFUL_CACHE_DIR=/data/cache EARFUL_DATA_DIR=/data/jobs HF_HOME=/data/hub
VOLUME /data
EXPOSE 8080
# The start period is long because the first start downloads the model.
HEALTHCHECK --start-period=15m CMD ["python", "-c", \
  "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health', timeout=5)"]
ENTRYPOINT ["earful"]
CMD ["serve"]

# PyTorch's wheel brings CUDA's libraries, and the container runtime brings the driver.
FROM base AS cuda
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[gpu]'
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility EARFUL_GPU=cuda
USER 1000

FROM base AS cpu
USER 1000
