# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t motionpiece:0.2.0 .
#   docker build -f deploy/Dockerfile --target gpu -t motionpiece:0.2.0-gpu .
# Both have the same Python, Ray and wheel, so they can share a cluster.
ARG PYTHON_VERSION=3.11

FROM python:${PYTHON_VERSION}-slim AS wheel
RUN apt-get update && apt-get install -y --no-install-recommends g++ make
WORKDIR /source
COPY LICENSE README.md pyproject.toml ./
COPY native native
COPY service service
RUN pip wheel --no-deps --wheel-dir /wheels .

FROM python:${PYTHON_VERSION}-slim AS base
# The manifests' rayVersion must say the same.
ARG RAY_VERSION=2.61.0
# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*
COPY --from=wheel /wheels /wheels
RUN pip install --no-cache-dir "$(echo /wheels/*.whl)[azure,hdf5,hub,lance,rlds,zarr]" \
    "ray==${RAY_VERSION}"
COPY jobs /opt/motionpiece/jobs
# Without the bootstrap file, a Ray head asks the cloud providers' metadata addresses where it runs.
RUN useradd --create-home --uid 1000 ray && echo '{}' > /home/ray/ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
WORKDIR /home/ray

FROM base AS gpu
# The ctk extra brings the CUDA libraries, so the node needs only NVIDIA's driver.
RUN pip install --no-cache-dir "cupy-cuda12x[ctk]>=14"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000

FROM base AS cpu
USER 1000
