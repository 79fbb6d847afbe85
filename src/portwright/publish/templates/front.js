// The page works without this script, which adds the copy buttons and the filter.
for (const pre of document.querySelectorAll("pre")) {
  const row = Object.assign(document.createElement("div"), { className: "command" });
  const button = Object.assign(document.createElement("button"), { textContent: "Copy", ariaLive: "polite" });
  pre.replaceWith(row);
  row.append(pre, button);
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(pre.innerText);
      button.textContent = "Copied";
    } catch {
      // Browsers give no clipboard to a page that is served without TLS.
      getSelection().selectAllChildren(pre);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => { button.textContent = "Copy"; }, 2000);
  };
}

const search = document.getElementById("_search");
if (search) {
  const plain = (text) => text.toLowerCase().replace(/[-_.]+/g, "-"); // as in projects' names
  const projects = [...document.querySelectorAll(".project")];
  const [input, status] = search.children;
  const filter = () => {
    const words = plain(input.value).split(/\s+/);
    for (const project of projects) {
      const text = plain(project.firstElementChild.textContent);
      project.hidden = !words.every((word) => text.includes(word));
    }
    const shown = projects.filter((project) => !project.hidden);
    if (shown.length === 1) shown[0].open = true;
    status.textContent = `${shown.length} of ${projects.length} projects`;
  };
  const openLinked = () => {
    const project = projects.find((each) => `#${each.id}` === location.hash);
    if (!project) return;
    input.value = "";
    filter();
    project.open = true;
    project.scrollIntoView();
  };
  search.hidden = false;
  input.oninput = filter;
  addEventListener("hashchange", openLinked);
  filter();
  openLinked();
}
