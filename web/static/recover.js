// The page that says the store is down reloads once it is back.
async function check() {
  const response = await fetch(location.href, { method: "HEAD" }).catch(() => null);
  if (response && ![429, 502, 503, 504].includes(response.status)) location.reload();
  else setTimeout(check, 3000);
}
setTimeout(check, 1000);
