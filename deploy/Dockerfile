# One image for the web server, the daemon, the Dask scheduler and its workers.
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/n3c \
    && /opt/n3c/bin/pip install --no-cache-dir -c /source/constraints.txt '/source[cluster]'

FROM python:3.11-slim
COPY --from=build /opt/n3c /opt/n3c
RUN useradd --uid 1000 --create-home n3c \
    && install -d -o n3c -g n3c -m 700 /project /lake
USER 1000
ENV PATH=/opt/n3c/bin:$PATH N3C_HOME=/project
# No task queues behind a long one on a busy worker, and nothing is sampled for a dashboard.
ENV DASK_DISTRIBUTED__SCHEDULER__WORKER_SATURATION=1 DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False
WORKDIR /project
CMD ["n3c", "--help"]
