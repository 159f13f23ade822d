// Ranked lists, a page of queries at a time. A result is `accepted` unless it scores under the cut.

const CARDS_ON_A_PAGE = 120;
const verdict = (right) => (right === null ? ["", ""] : right ? ["✓ ", "right"] : ["✗ ", "wrong"]);

function drawCrop([number, identity, camera], kind, heading) {
  const picture = readPicture(number);
  const caption = element("figcaption", "", element("b", "", heading));
  if (identity) caption.append(element("bdi", "identity", `id ${identity}`));
  if (camera) caption.append(element("bdi", "camera", `camera ${camera}`));
  caption.append(drawFileName(picture));
  return element("figure", `crop ${kind}`, drawPicture(picture), caption);
}

function drawResult([crop, score, right, accepted], index) {
  const [sign, kind] = verdict(right);
  const card = drawCrop(crop, `result ${kind}${accepted ? "" : " rejected"}`, `${sign}#${index + 1} · ${score}`);
  if (!accepted) card.querySelector("b").after(element("em", "", "no match"));
  return card;
}

function drawList({ query, results, hasMatch, present }) {
  let answer = element("div", "results", ...results.map(drawResult));
  if (!hasMatch) {
    const nearest = element("details", "", element("summary", "", "Nearest crops, all under the cut"), answer);
    const missed = present ? element("p", "wrong", "✗ This identity is in the gallery.") : "";
    answer = element("div", "", element("p", "no-match", "No match"), missed, results.length ? nearest : "");
  }
  return element("section", "list", drawCrop(query, "query", "query"), answer);
}

const queries = readJson(byId("items"));
for (const item of queries) {
  const [[, score, right, accepted] = []] = item.results;
  item.hasMatch = Boolean(accepted);
  item.name = readPicture(item.query[0]).file;
  item.note = accepted ? verdict(right)[0] + score : "no match";
  item.keywords = `${item.query[1]} ${accepted ? "" : "no match"}`;
}
const longest = queries.reduce((most, item) => Math.max(most, item.results.length), 0);
new Pager(queries, Math.ceil(CARDS_ON_A_PAGE / (longest + 1)), (page) => {
  document.querySelector("main").replaceChildren(...page.map(drawList));
});
