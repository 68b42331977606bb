// Taking things out of the report: figures as files, and the methods paragraph as text.
(() => {
  "use strict";
  const PNG_SCALE = 4;

  function download(blob, name) {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(blob);
    link.download = name;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  async function rasterised(source) {
    const image = new Image();
    image.src = `data:image/svg+xml,${encodeURIComponent(source)}`;
    await image.decode();
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = [image.width * PNG_SCALE, image.height * PNG_SCALE];
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    return new Promise((resolve) => canvas.toBlob(resolve));
  }

  for (const button of document.querySelectorAll("button[data-save]")) {
    button.hidden = false;
    button.addEventListener("click", async () => {
      const figure = button.closest("figure");
      const source = new XMLSerializer().serializeToString(figure.querySelector("svg"));
      const format = button.dataset.save;
      const blob = format === "svg" ? new Blob([source], { type: "image/svg+xml" }) : await rasterised(source);
      download(blob, `${figure.dataset.name}.${format}`);
    });
  }

  const copy = document.getElementById("copy");
  copy.hidden = false;
  copy.addEventListener("click", async () => {
    const paragraph = document.getElementById("methods-text");
    getSelection().selectAllChildren(paragraph);
    try {
      await navigator.clipboard.writeText(paragraph.textContent);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected: now copy it with the keyboard";
    }
  });
})();
