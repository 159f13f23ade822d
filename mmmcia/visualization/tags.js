// Put each box's tag where it is inside the frame and covers no other. Earlier boxes choose first.
// A tag with no free place at its box is hidden until the box is lit.
function placeTags(frame, boxes) {
  const [frameWidth, frameHeight] = [frame.clientWidth, frame.clientHeight];
  const sizes = boxes.map(({ tag }) => [tag.offsetWidth + 1, tag.offsetHeight + 1]); // read before any write
  const taken = [];
  const isFree = (a) => taken.every((b) => a[0] >= b[2] || b[0] >= a[2] || a[1] >= b[3] || b[1] >= a[3]);
  boxes.forEach(({ tag, shares }, index) => {
    const [width, height] = sizes[index];
    const [left, top, right, bottom] = shares.map((share, n) => share * (n % 2 ? frameHeight : frameWidth));
    const places = [top - height, bottom, top, bottom - height, top - 2 * height, bottom + height].flatMap((y) =>
      [left, right - width, left - width, right].map((x) => {
        const within = [Math.max(0, Math.min(x, frameWidth - width)), Math.max(0, Math.min(y, frameHeight - height))];
        return [...within, within[0] + width, within[1] + height];
      }),
    );
    const place = places.find(isFree);
    if (place) taken.push(place);
    tag.classList.toggle("crowded", !place);
    [tag.style.left, tag.style.top] = (place ?? places[0]).map((pixels) => `${pixels}px`);
  });
}
