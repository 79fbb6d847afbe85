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
  // Far down the list, the choices are out of sight, so each project repeats them.
  const notes = [...document.querySelectorAll(".project > .pip")].map((commands) => {
    const note = Object.assign(document.createElement("p"), { className: "chosen" });
    const change = Object.assign(document.createElement("a"), { href: "#", textContent: "Change" });
    change.onclick = (event) => {
      event.preventDefault();
      input.value = commands.parentElement.id;
      filter();
      scrollTo(0, 0);
      document.querySelector("[name=system]:checked").focus();
    };
    note.append("", change);
    commands.before(note);
    return note;
  });
  const showChoices = () => {
    const checked = document.querySelectorAll("[type=radio]:checked:not([hidden], [name=installer])");
    const names = [...checked].map((each) => each.getAttribute("aria-label") ?? each.labels[0].textContent);
    for (const note of notes) note.firstChild.data = `For ${names.join(", ")}. `;
  };
  addEventListener("change", showChoices);
  addEventListener("pageshow", showChoices); // a browser may have restored the choices
  search.hidden = false;
  input.oninput = filter;
  addEventListener("hashchange", openLinked);
  filter();
  openLinked();
}
