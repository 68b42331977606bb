// The leaderboard: every row is in memory, and only one page of them is in the document.
(() => {
  "use strict";
  const source = document.getElementById("board-data");
  if (!source) return;
  const { metric, shown, titles, columns: packed } = JSON.parse(source.textContent);
  const PAGE = 15;
  const byId = (id) => document.getElementById(id);
  const columns = new Map(packed.map((column) => [column.name, column]));
  const size = columns.get("rank").values.length;
  const state = { column: "rank", descending: false, page: 0, rows: [] };

  // A column with few distinct values holds each once, in `levels`.
  function value(name, row) {
    const column = columns.get(name);
    if (!column) return null;
    return column.levels ? column.levels[column.values[row]] : column.values[row];
  }

  function written(name, row) {
    const found = value(name, row);
    if (found === null) return "–";
    const { kind } = columns.get(name);
    if (kind === "score" || kind === "bound") return found.toFixed(3);
    return kind === "parameter" ? String(found) : found.toLocaleString("en", { maximumFractionDigits: 20 });
  }

  function interval(name, row) {
    return value(`${name}_low`, row) === null ? "" : `${written(`${name}_low`, row)}–${written(`${name}_high`, row)}`;
  }

  // Strings are appended as text nodes, so no name is ever parsed as markup.
  function element(name, className, ...children) {
    const node = document.createElement(name);
    if (className) node.className = className;
    node.append(...children);
    return node;
  }

  let haystack;
  function searchable(row) {
    const names = ["trial_id", "search", "configuration"];
    const parameters = packed.filter((column) => column.kind === "parameter").map((column) => column.name);
    const settings = parameters.filter((name) => value(name, row) !== null).map((name) => `${name}=${value(name, row)}`);
    return [...names.map((name) => value(name, row)), ...settings, ""].join(" ").toLowerCase();
  }

  function select() {
    const [last, other] = [byId("chosen"), byId("other").value];
    if (state.column === last.dataset.column) state.column = other;
    last.dataset.column = other;
    last.firstChild.textContent = titles[other];
    // parameter=value must match whole, or C=0.1 would also find C=0.15.
    const words = (byId("filter").value.toLowerCase().match(/\S+/g) ?? []).map((word) => word.replace(/=.+/, "$& "));
    if (words.length) haystack ??= Array.from({ length: size }, (_, row) => searchable(row));
    const search = byId("search").selectedIndex ? byId("search").value : null;
    const flags = [...document.querySelectorAll("[data-flag]:checked")].map((box) => box.dataset.flag);
    const keys = Array.from({ length: size }, (_, row) => value(state.column, row));
    const sign = state.descending ? -1 : 1;
    state.page = 0;
    state.rows = [...keys.keys()]
      .filter((row) => search === null || value("search", row) === search)
      .filter((row) => flags.every((flag) => value(flag, row)) && words.every((word) => haystack[row].includes(word)))
      .sort((a, b) => (keys[a] === null) - (keys[b] === null) || sign * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
    draw();
  }

  function range(row, least, most) {
    const place = (name) => (100 * (value(name, row) - least)) / (most - least || 1);
    const [bar, point] = [element("i"), element("b")];
    bar.style.left = `${place(`${metric}_low`)}%`;
    bar.style.right = `${100 - place(`${metric}_high`)}%`;
    point.style.left = `${place(metric)}%`;
    return element("div", "range", bar, point);
  }

  function details(row) {
    const entries = packed
      .filter(({ name, kind }) => kind !== "flag" && kind !== "bound" && value(name, row) !== null)
      .map(({ name }) => {
        const bounds = interval(name, row);
        return element("div", "", element("dt", "", titles[name]), element("dd", "", written(name, row), bounds && ` (${bounds})`));
      });
    const cell = element("td", "", element("dl", "", ...entries));
    cell.colSpan = byId("board").tBodies[0].rows[0].cells.length;
    return element("tr", "more", cell);
  }

  function entry(row, least, most) {
    const opener = element("button", "", written("rank", row));
    opener.ariaExpanded = "false";
    // The model on one line, and beneath it the settings that follow outside any brackets.
    const [model, ...settings] = written("configuration", row).split(/ (?=\w+=)(?![^(]*\))/);
    const split = !/^\w+=/.test(model);
    const first = element("div", "", split ? model : written("configuration", row));
    const badge = (kind, label) => first.append(" ", element("span", kind, label));
    if (value("tied_with_best", row)) badge("badge", row ? "tied" : "best");
    if (value("pareto", row)) badge("badge", "Pareto");
    if (value("one_class", row)) badge("badge alarm", "predicts one class");
    const words = element("td", "configuration", first, element("div", "settings", split ? settings.join(" ") : ""));
    const cells = [element("td", "number", opener), words, element("td", "search", written("search", row))];
    for (const name of [...shown, byId("other").value]) {
      cells.push(element("td", "number", written(name, row)));
      if (name === metric && columns.has(`${metric}_low`)) {
        const bounds = interval(name, row);
        cells.push(element("td", "number muted", bounds), element("td", "", bounds && range(row, least, most)));
      }
    }
    const line = element("tr", value("tied_with_best", row) ? "entry tied" : "entry", ...cells);
    line.addEventListener("click", () => {
      if (String(getSelection())) return;
      const open = opener.ariaExpanded === "true";
      opener.ariaExpanded = String(!open);
      if (open) line.nextSibling.remove();
      else line.after(details(row));
    });
    return line;
  }

  function draw() {
    const first = state.page * PAGE;
    const rows = state.rows.slice(first, first + PAGE);
    const ends = rows
      .flatMap((row) => ["_low", "", "_high"].map((end) => value(metric + end, row)))
      .filter((end) => end !== null);
    byId("board").tBodies[0].replaceChildren(...rows.map((row) => entry(row, Math.min(...ends), Math.max(...ends))));
    const [from, to, matching, all] = [first + 1, first + rows.length, state.rows.length, size].map((n) => n.toLocaleString("en"));
    const among = matching === all ? "" : ` that match, among ${all}`;
    byId("position").value = rows.length ? `Rows ${from}–${to} of ${matching}${among}` : "No row matches";
    byId("previous").disabled = !first;
    byId("next").disabled = first + PAGE >= state.rows.length;
    for (const header of document.querySelectorAll("th[data-column]")) {
      header.ariaSort = header.dataset.column !== state.column ? null : state.descending ? "descending" : "ascending";
    }
  }

  for (const header of document.querySelectorAll("th[data-column]")) {
    header.addEventListener("click", () => {
      const name = header.dataset.column;
      state.descending = name === state.column ? !state.descending : columns.get(name).kind === "score";
      state.column = name;
      select();
    });
  }
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => {
      state.page += step;
      draw();
    });
  }
  byId("filters").addEventListener("input", select);
  byId("board-area").hidden = false;
  select();
})();
