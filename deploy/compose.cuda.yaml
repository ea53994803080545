# For NVIDIA GPUs, with NVIDIA's container toolkit installed:
# docker compose -f compose.yaml -f deploy/compose.cuda.yaml up -d
services:
  earful:
    image: earful:0.1.0-cuda
    build:
      context: .
      target: cuda
      args:
        TORCH_INDEX: ${TORCH_INDEX:-} # see the Dockerfile
    deploy:
      resources:
        reservations:
          devices:
            # Compose replaces the image's own list of capabilities with this one.
            - { driver: nvidia, count: all, capabilities: [gpu, compute, utility, graphics] }
