# The scraper's flags: see flarestack-scraper(1). After a change:
#   systemctl restart flarestack-scraper

scrape-config: /etc/flarestack/scrape-jobs.yaml
url: http://127.0.0.1:4040
listen: 127.0.0.1:7070
spill-dir: /var/lib/flarestack-scraper
memory-limit: 256MiB

# A token goes in /etc/flarestack/scraper.env, which only root need read:
#   FLARESTACK_BEARER_TOKEN=...
