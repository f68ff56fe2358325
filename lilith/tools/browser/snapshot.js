// Copies one frame as it is rendered, with shadow trees in place, and finds its controls.
// `elements` and `frames` hold live nodes, in the order of `facts.controls` and of the frame marks.
() => {
  const ROLES = new Set([
    "button", "link", "checkbox", "radio", "switch", "tab", "option", "combobox", "textbox",
    "searchbox", "treeitem", "menuitem", "menuitemcheckbox", "menuitemradio",
  ]);
  const BUTTONS = ["submit", "button", "reset", "image"];
  const SKIPPED = "style, noscript, template, script:not([type*='ld+json'], [type^='math/tex'])";
  const FIELDS = "input, select, textarea";
  const inert = document.implementation.createHTMLDocument("");
  const elements = [], controls = [], frames = [];

  // A form's fields hide its methods of the same name.
  const is = (element, selector) => Element.prototype.matches.call(element, selector);
  const around = (element, selector) => Element.prototype.closest.call(element, selector);
  const tidy = (text) => (text || "").replace(/\s+/g, " ").trim().slice(0, 80).toWellFormed();

  function childrenOf(node) {
    const assigned = node.localName === "slot" ? node.assignedNodes() : [];
    return assigned.length ? assigned : [...(node.shadowRoot || node).childNodes];
  }

  function isShown(element) {
    if (around(element, "select") && element.localName !== "select") return true;
    return element.checkVisibility({ visibilityProperty: true })
      || getComputedStyle(element).display === "contents";
  }

  // The words that a node shows, without those of the fields inside it.
  function wordsOf(node) {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    if (node.nodeType !== Node.ELEMENT_NODE || is(node, `${FIELDS}, ${SKIPPED}`)) return "";
    if (is(node, "svg")) return node.getAttribute("aria-label") || node.textContent;
    if (!isShown(node)) return "";
    const words = node.getAttribute("alt") || childrenOf(node).map(wordsOf).join("");
    return getComputedStyle(node).display === "inline" ? words : ` ${words} `;
  }

  // On older forms, a field's name is just the text before it, or the cell to its left.
  function wordsBeside(field) {
    const way = is(field, "[type=checkbox], [type=radio]") ? "nextSibling" : "previousSibling";
    for (const start of [field, field.parentElement]) {
      for (let node = start?.[way]; node; node = node[way]) {
        if (node instanceof Element && is(node, `${FIELDS}, a, button`)) break;
        const words = tidy(wordsOf(node));
        if (words) return words.length < 40 ? words : "";
      }
    }
    return "";
  }

  function labelOf(element, kind) {
    const attribute = (name) => element.getAttribute(name);
    const naming = (attribute("aria-labelledby") || "").split(" ")
      .map((id) => element.getRootNode().getElementById(id)?.textContent);
    const isField = is(element, FIELDS);
    return [
      naming.join(" "),
      attribute("aria-label"),
      [...(element.labels || [])].map(wordsOf).join(" "),
      isField && kind === "button" ? element.value || attribute("alt") || element.type : "",
      element.isContentEditable ? "" : wordsOf(element),
      attribute("placeholder"),
      attribute("title"),
      isField ? wordsBeside(element) : "",
      attribute("name"),
      attribute("id"),
    ].map(tidy).find(Boolean) || "";
  }

  function kindOf(element, inControl) {
    const role = element.getAttribute("role");
    if (is(element, "select")) return "select";
    if (is(element, "input")) {
      if (BUTTONS.includes(element.type)) return "button";
      return { hidden: "", text: "field", search: "field" }[element.type] ?? element.type;
    }
    const isEditor = element.isContentEditable && !element.parentElement?.isContentEditable;
    if (is(element, "textarea") || isEditor) return "field";
    if (ROLES.has(role)) return role;
    if (is(element, "a[href]")) return "link";
    if (is(element, "button, summary")) return "button";
    if (inControl || is(element, "html, body") || around(element, "label")?.control) return "";
    if (element.shadowRoot?.querySelector("a, button, input")) return "";
    return element.onclick || getComputedStyle(element).cursor === "pointer" ? "button" : "";
  }

  function stateOf(element, kind) {
    const says = (name) => element.getAttribute(`aria-${name}`) === "true";
    let value = "";
    if (kind === "select") value = [...element.selectedOptions].map((o) => o.label).join(", ");
    else if (kind === "password") value = element.value && "(filled)";
    else if (is(element, FIELDS) && !["button", "checkbox", "radio"].includes(kind)) {
      value = element.value;
    }
    return {
      value: tidy(value),
      is_on: element.checked === true || ["checked", "selected", "pressed", "expanded"].some(says),
      is_disabled: is(element, ":disabled") || says("disabled"),
      is_needed: is(element, FIELDS) && element.validity.valueMissing,
      complaint: is(element, ":user-invalid") ? tidy(element.validationMessage) : "",
    };
  }

  // The nearest words around a control, which tell it from others of its name.
  function surroundings(element, label) {
    for (let node = element; node; node = node.parentElement || node.getRootNode().host) {
      const words = tidy(node.textContent.length < 2000 ? wordsOf(node) : "");
      if (words.replace(label, "").trim()) return words;
    }
    return "";
  }

  function noteControl(element, kind) {
    // A styled checkbox hides its input, and is clicked by its label.
    const isBox = kind === "checkbox" || kind === "radio";
    const face = (isBox && [...(element.labels || [])].find(isShown)) || element;
    if (!isShown(face)) return;
    const label = labelOf(element, kind);
    if (!label && kind === "link") return;
    elements.push(face);
    controls.push({
      kind,
      label,
      ...stateOf(element, kind),
      options: [...(kind === "select" ? element.options : [])].map((option) => tidy(option.label)),
      href: kind === "link" && !/^(#?$|javascript:)/.test(element.getAttribute("href") || "")
        ? String(element.href) : "",
      in_dialog: Boolean(around(element, "dialog, [role*=dialog]")),
      in_margin: Boolean(around(element, "nav, header, footer, aside")),
    });
  }

  // A copy holds attributes only. What the model typed is left out, since it is no source.
  function copyState(element, copy) {
    if (is(element, "a[href], img[src]")) {
      const name = element.localName === "a" ? "href" : "src";
      if (typeof element[name] === "string") copy.setAttribute(name, element[name]);
    }
    if (is(element, "option")) copy.toggleAttribute("selected", element.selected);
    if (is(element, "input")) {
      copy.toggleAttribute("checked", element.checked);
      copy.setAttribute("value", element.lilithTyped ? "" : element.value);
    }
  }

  function copyOf(node, inControl) {
    if (node.nodeType === Node.TEXT_NODE) return inert.importNode(node);
    if (node.nodeType !== Node.ELEMENT_NODE || is(node, SKIPPED)) return "";
    if (is(node, "iframe, frame") && isShown(node) && node.offsetWidth > 1) {
      return inert.createComment(`frame ${frames.push(node) - 1}`);
    }
    const copy = is(node, "frameset") ? inert.createElement("div") : inert.importNode(node);
    const kind = kindOf(node, inControl);
    if (kind) noteControl(node, kind);
    copyState(node, copy);
    if (!isShown(node) && !around(node, "head")) copy.toggleAttribute("data-unseen", true);
    if (node.lilithTyped) return copy;
    for (const child of childrenOf(node)) copy.append(copyOf(child, inControl || Boolean(kind)));
    return copy;
  }

  const root = document.documentElement ? copyOf(document.documentElement, false) : null;
  const named = Map.groupBy(controls.keys(), (place) => controls[place].label.toLowerCase());
  for (const places of named.values()) {
    for (const place of places.length > 1 ? places : []) {
      controls[place].near = surroundings(elements[place], controls[place].label);
    }
  }
  const part = window === top ? root : root?.querySelector("body") || root;
  const html = (window === top ? part?.outerHTML : part?.innerHTML) || "";
  const facts = JSON.stringify({ html: html.toWellFormed(), controls, frames: frames.length });
  return { elements, frames, facts };
}
