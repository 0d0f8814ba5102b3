// Every text from the server goes in through `append`, and so stays text.
const $ = (id) => document.getElementById(id);
let key = "";
let clicks = [];
let latest = 0;

function node(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const quiet = (text) => node("p", { className: "quiet" }, text);
const count = (number) => Math.round(number).toLocaleString("en");
const percent = (share, digits = 1) => (share === null ? "–" : `${(100 * share).toFixed(digits)}%`);

function table(headings, rows) {
  const row = (tag, cells) => node("tr", {}, ...cells.map((cell) => node(tag, {}, cell)));
  return node("table", {}, row("th", headings), ...rows.map((cells) => row("td", cells)));
}

function bar(share) {
  const made = node("span", { className: "bar" });
  made.style.width = `${6 * share}rem`;
  return made;
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const reply = await fetch(`v1/console/${path}`, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  $("unlock").hidden = ![401, 403].includes(reply.status);
  if (!reply.ok) throw new Error(reply.status === 401 ? "Give the admin key." : (await reply.json()).detail);
  return reply.json();
}

async function attempt(work) {
  $("problem").hidden = true;
  try {
    await work();
  } catch (error) {
    Object.assign($("problem"), { hidden: false, textContent: error.message });
  }
}

function picture(card, type) {
  if (card.image) return node("img", { className: "picture", src: card.image, alt: "" });
  const made = node("span", { className: "picture" }, type);
  const hue = [...(card.details[0] ?? type)].reduce((sum, letter) => (31 * sum + letter.codePointAt(0)) % 360, 0);
  made.style.background = `hsl(${hue} 45% 80%)`;
  return made;
}

function showFunnel({ explanation, notes, arm }) {
  const { channels, stages, milliseconds, fates } = explanation;
  const counted = (title, counts) => {
    const most = Math.max(1, ...Object.values(counts));
    return table([title, "Items", ""], Object.entries(counts).map(([name, size]) => [name, count(size), bar(size / most)]));
  };
  const slowest = Object.entries(milliseconds).sort((a, b) => b[1] - a[1]).slice(0, 4);
  $("funnel").replaceChildren(
    ...Object.entries(fates).map(([item, fate]) => node("p", {}, node("b", {}, `${item}: `), fate.why)),
    ...[arm && `Arm: ${arm}`, notes.length && `Notes: ${notes.join(", ")}`].filter(Boolean).map(quiet),
    counted("Channel", Object.fromEntries(Object.entries(channels).filter(([, size]) => size))),
    counted("Stage", stages),
    quiet(`Slowest: ${slowest.map(([name, time]) => `${name} ${time.toFixed(1)} ms`).join(", ")}`),
  );
}

async function showPage() {
  const { user, query, lost } = Object.fromEntries(new FormData($("ask")));
  const turn = ++latest;
  const reply = await call("page", { user: user || null, query: query || null, clicks, explain: lost ? [lost] : true });
  if (turn !== latest) return;
  const { feed, history } = reply;
  const [cards, reasons] = [reply.cards, feed.explanation.reasons].map((own) => new Map(Object.entries(own)));
  const title = (item) => cards.get(item)?.title || item;
  const chips = (items) => items.map((item) => node("span", { className: "chip", title: item }, title(item)));
  const retry = (items) => () => ((clicks = items.slice(-100)), attempt(showPage));
  $("history").replaceChildren(...(history.length ? ["Lately chose ", ...chips(history)] : ["Nothing is known of this user."]));
  $("trial").replaceChildren(
    ...(clicks.length
      ? ["Trial clicks, not recorded ", ...chips(clicks), node("button", { onclick: retry([]) }, "Undo")]
      : [node("small", {}, "Click an item to see how the page would change. Nothing here is recorded.")]),
  );
  $("page").replaceChildren(
    ...feed.items.map(({ item, type }) => {
      const card = cards.get(item);
      const face = [picture(card, type), node("b", {}, title(item)), node("small", {}, [item, ...card.details].join(" · "))];
      const why = node("details", {}, node("summary", {}, "Why"), ...reasons.get(item).map((line) => node("p", {}, line)));
      return node("li", {}, node("button", { onclick: retry([...clicks, item]) }, ...face), why);
    }),
  );
  showFunnel(feed);
}

async function showModel() {
  const { stats, users, versions, bandits } = await call("model");
  $("stats").textContent = `${count(stats.users)} users · ${count(stats.items)} items · ${count(stats.live_events)} live events`;
  $("users").replaceChildren(...users.map((value) => node("option", { value })));
  $("ask").user.value ||= users[0] ?? "";
  $("versions").replaceChildren(
    table(["Version", "Made", "Ranker", ""], versions.map(({ name, made, ranker, role }) => [name, made, ranker ?? "unreadable", role])),
  );
  const posterior = ([mean, low, high]) => node("span", {}, percent(mean), node("br"), node("small", {}, `${percent(low, 0)}–${percent(high, 0)}`));
  const tables = Object.entries(bandits).flatMap(([arm, types]) => [
    quiet(`${arm}: the click rate of each type in each slot, with its 95% interval`),
    table(["", ...Object.values(types)[0].keys()].map(String), Object.entries(types).map(([type, slots]) => [type, ...slots.map(posterior)])),
  ]);
  $("bandits").replaceChildren(...(tables.length ? tables : [quiet("No layout of this model is a bandit.")]));
}

async function showExperiment() {
  const results = await call("experiment");
  if (!results) return $("experiment").replaceChildren(quiet("None is running."));
  const lift = (own) => (own?.low == null ? "–" : `${percent(own.value)} (${percent(own.low)} to ${percent(own.high)})`);
  const rows = Object.entries(results.arms).map(([name, { totals, rates, lifts }]) => [
    name,
    ...["pv", "pv_click", "uv", "uv_click"].map((total) => count(totals[total])),
    percent(rates.uv_ctr.value),
    lift(lifts.uv_ctr),
    lift(lifts.ctr),
  ]);
  const warning = results.sample_ratio.mismatch ? ". Users are missing unevenly, so do not trust the changes." : "";
  $("experiment").replaceChildren(
    quiet(`${results.name}${results.simulated ? ", on simulated users" : ""}${warning}`),
    table(["Arm", "pv", "pv click", "uv", "uv click", "uv CTR", "Change in uv CTR", "Change in CTR"], rows),
  );
}

const showAll = () => attempt(() => showModel().then(showPage).then(showExperiment));

$("ask").onsubmit = (event) => (event.preventDefault(), attempt(showPage));
$("ask").user.oninput = () => (clicks = []);
$("unlock").onsubmit = (event) => (event.preventDefault(), (key = event.target.key.value), showAll());
showAll();
