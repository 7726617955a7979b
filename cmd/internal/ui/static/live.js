// Keeps the page current by fetching it again and changing only what differs. Every page works without this.
'use strict';

const every = 2000;
const whilePending = 400;
let tag = '';
let answered = new Date();
let timer;
let turn = 0;

// What a person has done to an element is theirs, whatever the server says.
function belongsToReader(element, attribute) {
  return element.localName === 'details' && attribute === 'open';
}

function fits(old, fresh) {
  return old.nodeName === fresh.nodeName && old.id === fresh.id;
}

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute('data-keep') || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (belongsToReader(old, name) || old.getAttribute(name) === value) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }

  const named = new Map([...old.children].filter((child) => child.id).map((child) => [child.id, child]));
  const wanted = new Set([...fresh.children].map((child) => child.id));
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    while (next?.id && !wanted.has(next.id)) {
      const gone = next;
      next = next.nextSibling;
      gone.remove();
    }
    const match = child.id ? named.get(child.id) : next;
    named.delete(child.id);
    if (!match || !fits(match, child)) {
      old.insertBefore(child, next);
      continue;
    }
    if (match === next) next = next.nextSibling;
    else old.insertBefore(match, next);
    morph(match, child);
  }
  while (next) {
    const gone = next;
    next = next.nextSibling;
    gone.remove();
  }
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, 'text/html');
  const page = fresh.getElementById('page');
  if (!page) throw new Error('something else answered, such as a proxy');
  const focused = document.activeElement;
  morph(document.getElementById('page'), page);
  document.title = fresh.title;
  document.body.toggleAttribute('data-live', fresh.body.hasAttribute('data-live'));
  // An element that is moved loses the focus.
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

async function update() {
  clearTimeout(timer);
  if (document.hidden || !document.body.hasAttribute('data-live')) return;
  const mine = ++turn;
  let lost = false;
  try {
    const response = await fetch(location.href, { headers: { 'If-None-Match': tag }, cache: 'no-store', signal: AbortSignal.timeout(15000) });
    const html = await response.text();
    if (mine !== turn) return;
    if (response.status !== 304) show(html);
    tag = response.headers.get('ETag') ?? '';
    answered = new Date();
  } catch {
    if (mine !== turn) return;
    lost = true;
  }
  const banner = document.querySelector('#lost p');
  banner.querySelector('time').textContent = lost ? answered.toLocaleString() : '';
  banner.hidden = !lost;
  schedule();
}

function schedule() {
  timer = setTimeout(update, document.querySelector('[data-pending]') ? whilePending : every);
}

document.addEventListener('visibilitychange', update);
schedule();

// A search shows its results while it is typed, and has an address.
document.addEventListener('input', (event) => {
  const form = event.target.closest('form[role=search]');
  if (!form) return;
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
  history.replaceState(null, '', form.action + (query && '?' + query));
  clearTimeout(timer);
  turn++;
  timer = setTimeout(update, 120);
});

document.addEventListener('keydown', (event) => {
  const search = document.getElementById('q');
  if (event.key !== '/' || !search || event.ctrlKey || event.metaKey || event.target.matches('input, select')) return;
  event.preventDefault();
  search.focus();
  search.select();
});

// Once a change is edited, its diff has to be seen again. The server insists on that too.
document.addEventListener('input', (event) => {
  if (!event.target.closest('#change')) return;
  document.getElementById('submit')?.remove();
  document.getElementById('preview').classList.add('primary');
});
