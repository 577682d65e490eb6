apiVersion: 1
datasources:
  - name: Flarestack
    uid: flarestack
    type: grafana-pyroscope-datasource
    access: proxy
    url: http://gateway:4040
    isDefault: true
    jsonData: {httpHeaderName1: X-Scope-OrgID}
    secureJsonData: {httpHeaderValue1: anonymous}
