// HTTP requests to the server. A failure throws an Error whose message is suitable for the status line.

/** The error for a request that received no response. */
export class ConnectionError extends Error {}

/** Return the response to a request for `path`, or throw if it failed. */
async function sendRequest(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new ConnectionError("inpaint paint does not answer; is it still running?");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: "the request failed; the terminal says why" }));
  throw new Error(error);
}

/** Return the JSON response to a GET request for `path`. */
export async function getJson(path) {
  const response = await sendRequest(path);
  return response.json();
}

/** Post `body` to `path` as JSON, and return the JSON response. */
export async function postJson(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await sendRequest(path, { method: "POST", headers, body: JSON.stringify(body) });
  return response.json();
}

/** Return the image at `path` as an ImageBitmap. */
export async function fetchBitmap(path) {
  const response = await sendRequest(path);
  return createImageBitmap(await response.blob());
}
