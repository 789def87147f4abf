// Lays out `page` as on a phone and on a desk, and writes down what a reader would meet.
const frame = document.createElement("iframe");
frame.srcdoc = page;
frame.onload = () => {
  const report = frame.contentDocument;
  const all = (selector, within = report) => [...within.querySelectorAll(selector)];
  const faults = all("script, link, img, [src], [href]").map((it) => `it loads ${it.outerHTML}`);
  all("details").forEach((it) => (it.open = true));

  for (const width of [400, 1200]) {
    frame.style.width = `${width}px`;
    const root = report.documentElement;
    if (root.scrollWidth > root.clientWidth) faults.push(`it scrolls sideways at ${width}px`);
  }
  for (const figure of all("figure")) {
    const box = figure.querySelector("svg").getBoundingClientRect();
    const name = figure.querySelector("text").textContent.trim();
    if (box.width < 400 || box.height < 250) faults.push(`${name} is too small`);
    if (!figure.querySelector("figcaption").textContent) faults.push(`${name} has no caption`);
    const labels = all("text:not(.ct-tip)", figure).map((it) => [it, it.getBoundingClientRect()]);
    for (const [label, at] of labels.filter(([, at]) => at.width > 0)) {
      const text = `"${label.textContent.trim()}" in ${name}`;
      if (at.left < box.left || at.right > box.right || at.top < box.top || at.bottom > box.bottom)
        faults.push(`${text} is cut off`);
      const [x, y] = [(at.left + at.right) / 2, (at.top + at.bottom) / 2];
      const covers = ([other, it]) =>
        other !== label && it.left < x && x < it.right && it.top < y && y < it.bottom;
      if (labels.some(covers)) faults.push(`${text} is overwritten`);
    }
  }
  document.body.appendChild(document.createElement("xmp")).textContent = JSON.stringify({
    title: report.querySelector("h1").textContent,
    charts: all("svg").map((chart) => chart.textContent),
    settings: report.querySelector("#settings").textContent,
    faults,
  });
};
document.body.appendChild(frame);
