# The agent's flags: see flarestack-agent(1). It is off until you run:
#   systemctl enable --now flarestack-agent

url: http://127.0.0.1:4040
spill-dir: /var/lib/flarestack-agent
memory-limit: 256MiB

# Also profile the time that threads spend blocked.
# off-cpu: true

# A token goes in /etc/flarestack/agent.env, which only root need read:
#   FLARESTACK_TOKEN=...
