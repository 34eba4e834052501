// Runs in a hidden frame of viser's page, and feeds its upload button: first with the key, then with dropped files.
const page = parent.document;

function upload(file) {
  const input = page.querySelector("input[type=file]");
  if (!input) return setTimeout(upload, 50, file);
  const transfer = new DataTransfer();
  transfer.items.add(file);
  input.files = transfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
}

page.ondragover = (event) => event.preventDefault();
page.ondrop = (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) upload(event.dataTransfer.files[0]);
};
// viser rewrites the address as it starts, but the navigation entry keeps it.
const key = new URL(parent.performance.getEntriesByType("navigation")[0].name).searchParams.get("key");
if (key) upload(new File([key], "dgsynergy.key"));
