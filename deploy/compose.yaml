# docker compose --file deploy/compose.yaml up --build --wait
# docker compose --file deploy/compose.yaml exec door fleetdoor keys create me --role admin
name: fleetdoor

services:
  door:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: fleetdoor
    command: ["serve", "--listen", "0.0.0.0:8200", "--workers", "2"]
    ports:
      - 127.0.0.1:8200:8200 # keys travel in the clear: add TLS before you publish this any wider
    volumes:
      - ./fleetdoor.toml:/etc/fleetdoor/fleetdoor.toml:ro
      - state:/var/lib/fleetdoor
    tmpfs:
      - /tmp # the sockets of started apps
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true # reaps what apps leave behind
    restart: unless-stopped
    stop_grace_period: 45s # drain_timeout, and time to stop the apps

volumes:
  state:
