# Needs REDIS_PASSWORD (letters and digits) and GENBOUND_API_KEYS, in the environment or in .env.
x-genbound: &genbound
  build: .
  user: "10001"
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  volumes: [store:/data]
  depends_on: [redis]

services:
  gateway:
    <<: *genbound
    command: [genbound, serve, --workers, "0"]
    environment:
      GENBOUND_HOST: 0.0.0.0
      GENBOUND_REDIS: &redis redis://:${REDIS_PASSWORD:?set it}@redis:6379
      GENBOUND_API_KEYS: ${GENBOUND_API_KEYS:?set it to name:secret pairs}
    ports: ["127.0.0.1:8000:8000"]
    networks: [public, private]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8000/readyz")
      interval: 10s
      start_period: 60s

  worker:
    <<: *genbound
    command: [genbound, worker]
    environment:
      GENBOUND_REDIS: *redis
    networks: [private]

  redis:
    image: redis:7-alpine
    user: redis
    restart: unless-stopped
    # It holds nothing that the store cannot rebuild, so it saves nothing.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it}"]
    networks: [private]

networks:
  public:
  private:
    internal: true

volumes:
  store:
