FROM python:3.11-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --create-home --uid 10001 genbound \
    && install -d -o genbound -m 700 /data

USER 10001
ENV GENBOUND_DATA_DIR=/data NUMBA_CACHE_DIR=/home/genbound/.cache/numba
# Compiled here, a new container is ready in a second.
RUN python -c "import genbound.numerics as n, genbound.sparse as s; n.warm_up(); s.warm_up()"

VOLUME /data
EXPOSE 8000
CMD ["genbound", "serve", "--host", "0.0.0.0"]
