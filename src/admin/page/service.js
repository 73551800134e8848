// Asks the service that served the page.

const PATIENCE = 8000;

/** The JSON at a path relative to the page. It throws an error that is fit to show. */
export async function get(path, accepted = [200]) {
  // `fetch` refuses a URL with a password in it, which the page's own may have.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE) }).catch(() => {
    throw new Error("The service is not answering.");
  });
  if (response.status === 401) throw new Error("The service wants a token. Reload, and give one as the password.");
  const body = await response.json().catch(() => null);
  if (body && accepted.includes(response.status)) return body;
  if (response.status === 400 && body?.message) throw new Error(`The service cannot answer: ${body.message}.`);
  throw new Error(`The service is not answering properly (HTTP ${response.status}).`);
}
