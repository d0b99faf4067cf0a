// The API reference. With keys on, the schema needs one too, and "Try it out" then sends it.

import { get } from "./api.js";
import { $, errorMessage, fill } from "./dom.js";
import { currentKey } from "./key.js";

try {
  const spec = await get("openapi.json");
  const reference = SwaggerUIBundle({
    // The page's own address holds behind any proxy.
    spec: { ...spec, servers: [{ url: new URL(".", location.href).href.replace(/\/$/, "") }] },
    domNode: $("main"),
    deepLinking: true,
    defaultModelsExpandDepth: 0,
    validatorUrl: null,
    onComplete: () => currentKey() && reference.preauthorizeApiKey("key", currentKey()),
  });
} catch (error) {
  fill($("main"), errorMessage(error));
}
