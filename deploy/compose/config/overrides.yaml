# Each tenant's limits: see docs/limits.md. A change takes effect at once.

defaults: {}
overrides: {}

# overrides:
#   shop: {retention_period: 30d, ingestion_rate_mb: 20}
