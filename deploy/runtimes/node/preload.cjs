// Before 22.21, Node's fetch does not read the proxy variables.
if (process.env.https_proxy && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  const { ProxyAgent, setGlobalDispatcher } = require("undici");
  setGlobalDispatcher(new ProxyAgent(process.env.https_proxy));
}
