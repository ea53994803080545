# Start it with `docker compose up -d`. Settings go in a file named .env beside this one.
#
# Home Assistant: see deploy/compose.wyoming.yaml.
# Bazarr: add the Whisper provider, with the endpoint http://ADDRESS:8080. From a service in this
# file, that is http://earful:8080. With a key, write http://bazarr:KEY@ADDRESS:8080.
services:
  earful:
    image: earful:0.1.0
    build: .
    restart: unless-stopped
    stop_grace_period: 20s # keep this longer than --shutdown-grace (10 s)
    environment:
      - EARFUL_MODEL # auto, unless it is set
      - EARFUL_API_KEY
      - EARFUL_WYOMING_PORT=10300
      - EARFUL_WYOMING_ALLOW
    # Only this machine can connect, until .env says LISTEN=0.0.0.0. Other machines and other
    # projects' containers need that.
    ports:
      - ${LISTEN:-127.0.0.1}:8080:8080
    volumes:
      - data:/data # models and jobs

volumes:
  data:
