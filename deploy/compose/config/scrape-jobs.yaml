# What to scrape: see docs/scraper.md. A change takes effect at once.

scrape_configs:
  - job_name: shop
    scrape_interval: 5s
    static_configs:
      - targets: [shop-scraped:6060]
        labels: {version: "1.1"}
    # The example has only a CPU profile. A Go program needs none of this.
    profiling_config:
      pprof_config:
        memory: {enabled: false}
        block: {enabled: false}
        goroutine: {enabled: false}
        mutex: {enabled: false}
