# Publishes the port for Home Assistant's Wyoming integration:
# docker compose -f compose.yaml -f deploy/compose.wyoming.yaml up -d
#
# Wyoming has no keys. With EARFUL_API_KEY, also put Home Assistant's address or network in .env,
# as EARFUL_WYOMING_ALLOW. The log names each address that is refused.
services:
  earful:
    ports:
      - ${LISTEN:-127.0.0.1}:10300:10300
