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
  const body = accepted.includes(response.status) && (await response.json().catch(() => null));
  if (!body) throw new Error(`The service is not answering properly (HTTP ${response.status}).`);
  return body;
}
