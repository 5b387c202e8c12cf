// Signing in, the sections, and the beat on which they update.

import * as apps from "./apps.js";
import * as audit from "./audit.js";
import { $, show } from "./dom.js";
import { request, session } from "./door.js";
import * as tools from "./tools.js";

const BEAT = 2000;
const SECTIONS = { apps, tools, audit };
const needsKey = document.documentElement.dataset.auth !== "none";

let timer;
let round = 0;
let signedIn = false;

function place(status) {
  const [name, item] = location.hash.slice(1).split("/");
  const allowed = Object.hasOwn(SECTIONS, name) && (name !== "audit" || status.staff);
  return allowed ? [name, item] : ["apps"];
}

function frame(status, current) {
  signedIn = true;
  session.endpoint = status.endpoint;
  $("sign-in").hidden = true;
  $("sign-out").hidden = !needsKey;
  $("key").value = "";
  show($("caller"), needsKey ? `${status.caller} · ${status.roles.join(", ")}` : "No authentication");
  document.querySelector("nav").hidden = false;
  for (const name of Object.keys(SECTIONS)) {
    const link = document.querySelector(`nav a[href="#${name}"]`);
    link.hidden = name === "audit" && !status.staff;
    link.ariaCurrent = name === current ? "page" : null;
    $(`${name}-section`).hidden = name !== current;
  }
}

async function update() {
  clearTimeout(timer);
  if ((needsKey && !session.key) || document.hidden) return;
  const mine = ++round;
  let trouble = "";
  try {
    const status = await request("/v1/status");
    if (mine !== round) return;
    const [current, item] = place(status);
    frame(status, current);
    await SECTIONS[current].update(status, item);
  } catch (error) {
    if (error.status === 401 && signedIn) return signOut();
    if (error.status === 401) session.key = "";
    trouble = error.message;
  }
  if (mine !== round) return;
  show($("trouble"), trouble);
  document.body.classList.toggle("stale", Boolean(trouble));
  timer = setTimeout(update, BEAT);
}

/** Loading the page again leaves nothing of the last caller behind. */
function signOut() {
  session.key = "";
  location.reload();
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = $("key").value.trim();
  if (!/^[!-~]+$/.test(key)) return show($("trouble"), "That has characters that no key has.");
  session.key = key;
  update();
});
$("sign-out").addEventListener("click", signOut);
for (const name of ["hashchange", "outdated"]) addEventListener(name, update);
document.addEventListener("visibilitychange", update);

$("sign-in").hidden = !needsKey;
$("key").focus();
update();
