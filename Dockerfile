# EXTRA is cuda or cpu for an image with the engines, or empty for a gateway that needs none.
FROM python:3.11.9-slim-bookworm

# Triton needs a C compiler, and vLLM's CPU kernels need libnuma.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev libnuma1 \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv==0.13.15

ARG EXTRA=cuda
WORKDIR /src
COPY pyproject.toml README.md ./
COPY requirements requirements
COPY app app
COPY engines engines
COPY storage storage
RUN uv venv /opt/venv \
    && uv pip install --no-cache --compile-bytecode --python /opt/venv --overrides requirements/overrides.txt \
        --constraints "requirements/${EXTRA:-cpu}.txt" ".${EXTRA:+[$EXTRA]}" \
    && useradd --create-home --uid 1000 cosmos \
    && install --directory --owner cosmos /data /models /cache

USER cosmos
WORKDIR /data
# Compiled kernels and graphs go to /cache, so that one volume keeps them for the next container.
ENV PATH=/opt/venv/bin:$PATH \
    HF_HOME=/models \
    VLLM_CACHE_ROOT=/cache/vllm \
    TORCHINDUCTOR_CACHE_DIR=/cache/inductor \
    TRITON_CACHE_DIR=/cache/triton \
    CUDA_CACHE_PATH=/cache/cuda \
    COSMOS_GATEWAY_DATA_DIR=/data \
    COSMOS_GATEWAY_HOST=0.0.0.0 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 8000
ENTRYPOINT ["cosmos-gateway"]
CMD ["serve"]
