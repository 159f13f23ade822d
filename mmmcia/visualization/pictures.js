// The pictures that page.py stored.

const storedPictures = [...byId("pictures").children];
const readPicture = (number) => readJson(storedPictures[number]);

function drawPicture({ size, data, link }) {
  if (!data) return element("p", "absent", "image missing or unreadable");
  const image = Object.assign(new Image(), { src: data, alt: "" });
  if (link) {
    const original = new Image();
    original.onload = () => {
      if (original.naturalWidth === size[0] && original.naturalHeight === size[1]) image.src = original.src;
    };
    original.src = link.split("/").map((part) => encodeURIComponent(part.toWellFormed?.() ?? part)).join("/");
  }
  return image;
}

// A long name breaks after a folder if it can.
const drawFileName = ({ file }) =>
  element("bdi", "file", ...(file.match(/[^/]*\/?/g) ?? []).flatMap((part) => [part, element("wbr")]));
