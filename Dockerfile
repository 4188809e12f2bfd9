FROM python:3.11-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --create-home --uid 10001 genbound \
    && install -d -o genbound -m 700 /data

USER 10001
ENV GENBOUND_DATA_DIR=/data NUMBA_CACHE_DIR=/home/genbound/.cache/numba
# Compiled here, neither a new container nor its first jobs wait for numba.
RUN python -c "import genbound as g, genbound.operations.catalogue as c, genbound.numerics as n; \
g.sparse.warm_up(); [g.run(e, **c.find_experiment(e).example) for e in c.names('experiments')]; \
n.warm_up()"

VOLUME /data
EXPOSE 8000
CMD ["genbound", "serve", "--host", "0.0.0.0"]
