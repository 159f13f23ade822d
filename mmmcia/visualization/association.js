// Ids hold within one scene, so each scene lights its own boxes.
for (const scene of document.querySelectorAll(".scene")) {
  const boxes = [...scene.querySelectorAll(".box")];

  // Whatever is not a box stands for the focused box, if the scene has one.
  const light = (element) => {
    const chosen = [element, document.activeElement].find((candidate) => boxes.includes(candidate));
    for (const box of boxes) box.classList.toggle("lit", box.dataset.object === chosen?.dataset.object);
    scene.classList.toggle("pointed", chosen !== undefined);
    scene.querySelector("output").textContent = chosen ? `· ${chosen.title}` : "";
  };

  scene.addEventListener("pointerover", (event) => light(event.target));
  scene.addEventListener("focusin", (event) => light(event.target));
  scene.addEventListener("pointerleave", () => light(null));
  scene.addEventListener("focusout", () => light(null));
}
