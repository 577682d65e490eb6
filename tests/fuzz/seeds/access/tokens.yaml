tokens:
  - name: shop
    role: write
    tenants: [shop, "*"]
    sha256: 1111111111111111111111111111111111111111111111111111111111111111
    created: 2026-01-31T09:00:00Z
  - {name: "a\"b", role: admin, tenants: a, token_file: "é\t\U0001F600"}
