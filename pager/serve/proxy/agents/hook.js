// A pi extension and an opencode plugin. `ctxpager run` puts a line before this that defines `proxy`.

const ENDPOINT = /^(.*?)(\/v1\/messages|\/chat\/completions|\/responses)$/;

let conversation; // pi sends no id of its own

function redirecting(send) {
  return (input, init) => {
    const request = input instanceof Request ? input : undefined;
    const address = String(request?.url ?? input);
    const url = URL.canParse(address) ? new URL(address) : undefined;
    const [, path, endpoint] = url?.pathname.match(ENDPOINT) ?? [];
    const method = init?.method ?? request?.method ?? "GET";
    if (!endpoint || method.toUpperCase() !== "POST" || url.origin === proxy.url) return send(input, init);

    const headers = new Headers(init?.headers ?? request?.headers);
    const signed = headers.get("authorization")?.startsWith("AWS4-"); // the signature covers the body
    const forNoModel = typeof init?.body === "string" && !init.body.includes('"model"');
    if (signed || forNoModel) return send(input, init);

    headers.set(proxy.tokenHeader, proxy.token);
    headers.set(proxy.upstreamHeader, url.origin + path);
    if (conversation && !headers.has(proxy.nameHeader)) headers.set(proxy.nameHeader, conversation);
    const target = proxy.url + endpoint + url.search;
    const options = { ...init, method, headers: Object.fromEntries(headers) };
    if (!request) return send(target, options);
    return request.arrayBuffer().then((body) => send(target, { body, signal: request.signal, ...options }));
  };
}

export default async function (host) {
  host?.on?.("session_start", (_, context) => void (conversation = context.sessionManager.getSessionId()));
  globalThis.fetch = Object.assign(redirecting(globalThis.fetch), globalThis.fetch);
  // Over a WebSocket the provider holds the history. When one cannot be opened, the agent uses HTTP.
  globalThis.WebSocket &&= new Proxy(globalThis.WebSocket, {
    construct(target, parameters, subclass) {
      if (/\/responses(\?|$)/.test(String(parameters[0]))) throw new Error("ctxpager pages requests over HTTP");
      return Reflect.construct(target, parameters, subclass);
    },
  });
  return {};
}
