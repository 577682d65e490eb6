# What to scrape, in Parca's form. A change takes effect at once, and http://127.0.0.1:7070/targets
# shows how each target fares.

scrape_configs: []

# scrape_configs:
#   - job_name: shop
#     static_configs:
#       - targets: [localhost:6060]
