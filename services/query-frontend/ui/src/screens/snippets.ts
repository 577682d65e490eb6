// Set-up for each client, as in docs/clients.md.

const quoted = (text: string) => JSON.stringify(text);
const forShell = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;

/** `url` has no slash at its end. An empty tenant is left out. */
export function snippets(
  url: string,
  tenant: string,
  needsToken = false,
): [id: string, title: string, code: string][] {
  const [address, id] = [quoted(url), quoted(tenant)];
  const ifTenant = (text: string) => (tenant ? text : "");
  const ifToken = (text: string) => (needsToken ? text : "");
  const headers = [ifTenant(`X-Scope-OrgID: ${id}`), ifToken("Authorization: Bearer TOKEN")]
    .filter(Boolean)
    .join(", ");
  const environment = `export PYROSCOPE_SERVER_ADDRESS=${forShell(url)}
export PYROSCOPE_APPLICATION_NAME=my-service${ifTenant(`\nexport PYROSCOPE_TENANT_ID=${forShell(tenant)}`)}${ifToken("\nexport PYROSCOPE_BASIC_AUTH_USER=flarestack PYROSCOPE_BASIC_AUTH_PASSWORD=TOKEN")}`;
  return [
    [
      "",
      "Go",
      `// go get github.com/grafana/pyroscope-go
pyroscope.Start(pyroscope.Config{
	ApplicationName: "my-service",
	ServerAddress:   ${address},
	Tags:            map[string]string{"version": "1.0.0"},${ifTenant(`\n\tTenantID:        ${id},`)}${ifToken('\n\n\tBasicAuthUser:     "flarestack",\n\tBasicAuthPassword: "TOKEN",')}
})`,
    ],
    [
      "python",
      "Python",
      `import pyroscope  # pip install pyroscope-io

pyroscope.configure(
    application_name="my-service",
    server_address=${address},
    tags={"version": "1.0.0"},${ifTenant(`\n    tenant_id=${id},`)}${ifToken('\n    basic_auth_username="flarestack",\n    basic_auth_password="TOKEN",')}
)`,
    ],
    [
      "java",
      "Java",
      `# agent.jar is the Maven artifact io.pyroscope:agent
${environment}
export PYROSCOPE_LABELS=version=1.0.0
export PYROSCOPE_FORMAT=jfr
java -javaagent:agent.jar -jar my-service.jar`,
    ],
    [
      "node",
      "Node.js",
      `const pyroscope = require("@pyroscope/nodejs"); // npm install @pyroscope/nodejs

pyroscope.init({
  appName: "my-service",
  serverAddress: ${address},
  tags: { version: "1.0.0" },
  wall: { collectCpuTime: true },${ifTenant(`\n  tenantID: ${id},`)}${ifToken('\n  basicAuthUser: "flarestack",\n  basicAuthPassword: "TOKEN",')}
});
pyroscope.start(); // The first profile comes after a minute.`,
    ],
    [
      "rust",
      "Rust",
      `// cargo add pyroscope --features backend-pprof-rs
use pyroscope::backend::{pprof_backend, BackendConfig, PprofConfig};
use pyroscope::pyroscope::PyroscopeAgentBuilder;

let backend = pprof_backend(PprofConfig::default(), BackendConfig::default());
let url = ${address};
let agent = PyroscopeAgentBuilder::new(url, "my-service", 100, "pyroscope-rs", "2.1.5", backend)
    .tags(vec![("version", "1.0.0")])${ifTenant(`\n    .tenant_id(${id}.to_string())`)}${ifToken('\n    .basic_auth("flarestack", "TOKEN")')}
    .build()?
    .start()?;`,
    ],
    [
      "ruby",
      "Ruby",
      `require "pyroscope" # gem install pyroscope

Pyroscope.configure do |config|
  config.application_name = "my-service"
  config.server_address = ${address}
  config.tags = { "version" => "1.0.0" }${ifTenant(`\n  config.tenant_id = ${id}`)}${ifToken('\n  config.basic_auth_username = "flarestack"\n  config.basic_auth_password = "TOKEN"')}
end`,
    ],
    [
      "dotnet",
      ".NET",
      `# With Pyroscope's .NET profiler unpacked into /opt/pyroscope
${environment}
export PYROSCOPE_LABELS=version:1.0.0
export PYROSCOPE_PROFILING_ENABLED=1 CORECLR_ENABLE_PROFILING=1
export CORECLR_PROFILER='{BD1A650D-AC5D-4896-B64F-D6FA25D6B26A}'
export CORECLR_PROFILER_PATH=/opt/pyroscope/Pyroscope.Profiler.Native.so
export LD_PRELOAD=/opt/pyroscope/Pyroscope.Linux.ApiWrapper.x64.so
export LD_LIBRARY_PATH=/opt/pyroscope
dotnet MyService.dll`,
    ],
    [
      "otel",
      "OpenTelemetry",
      `# Start the Collector with --feature-gates=service.profilesSupport
receivers:
  otlp:
    protocols:
      grpc:
exporters:
  otlp_http:
    endpoint: ${address}${headers && `\n    headers: {${headers}}`}
service:
  pipelines:
    profiles:
      receivers: [otlp]
      exporters: [otlp_http]`,
    ],
    [
      "curl",
      "curl",
      `printf 'main;parse 30\\nmain;render 70\\n' |
    curl --data-binary @- ${ifToken("-H 'Authorization: Bearer TOKEN' ")}${ifTenant(`-H ${forShell(`X-Scope-OrgID: ${tenant}`)} `)}${forShell(`${url}/ingest?name=my-service`)}`,
    ],
  ];
}
