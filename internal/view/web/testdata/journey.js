// The main journey through the pages, in any browser that Puppeteer drives. browsers_test.go starts it:
//
//   node journey.js firefox|chrome PROGRAM URL TOKEN BEFORE AFTER FILE...
//
// BEFORE is an archive with a relay of 400 ms, and AFTER an archive or a folder with one of 200 ms. The files are a Paraver trace.
import assert from 'node:assert/strict';
import puppeteer from 'puppeteer-core';

const [kind, executablePath, base, token, before, after, ...loose] = process.argv.slice(2);
// Neither browser may look up a name, so neither calls home.
const settings = {
  firefox: { extraPrefsFirefox: { 'network.dns.disabled': true, 'fission.autostart': false, 'dom.ipc.processPrelaunch.enabled': false } },
  chrome: { args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', '--disable-gpu', ...process.getuid() ? [] : ['--no-sandbox']] },
};
const patience = 60_000;
const browser = await puppeteer.launch({
  browser: kind, executablePath, acceptInsecureCerts: true, defaultViewport: { width: 1360, height: 820 }, timeout: 2 * patience, ...settings[kind],
});
const [page] = await browser.pages();
const errors = [];
page.on('pageerror', (error) => errors.push(error.message));

/** Waits for a condition, across any change of page, and for the page to be at rest. */
async function until(condition, ...args) {
  const script = `document.readyState === 'complete' && !document.querySelector('[aria-busy=true]') && (${condition})(...${JSON.stringify(args)})`;
  for (const deadline = Date.now() + patience; !await page.evaluate(script).catch(() => false);) {
    assert(Date.now() < deadline, `never true: ${condition} of ${args}`);
    await new Promise((resolve) => setTimeout(resolve, 60));
  }
}

const sees = (selector, ...words) => until((selector, words) =>
  [...document.querySelectorAll(selector)].some((e) => e.checkVisibility() && words.every((part) => e.innerText.includes(part))), selector, words);

async function click(selector) {
  await sees(selector);
  const { x, y } = await page.$eval(selector, (e) => {
    e.scrollIntoView({ block: 'center' });
    const box = e.getClientRects()[0];
    return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
  });
  await page.mouse.click(x, y);
}

async function signIn() {
  await page.goto(base);
  await sees('h1', 'Sign in');
  await page.type('#token', token);
  await click('#sign-in');
  await sees('#user', 'Signed in as ann');
  const [{ secure, httpOnly, sameSite }] = await browser.cookies();
  assert.deepEqual({ secure, httpOnly, sameSite }, { secure: true, httpOnly: true, sameSite: 'Lax' });
}

async function upload() {
  await (await page.$('#file')).uploadFile(before);
  await sees('[data-state=done]', 'before.zip', '400 ms');
  await (await page.$(after.endsWith('.zip') ? '#file' : '#folder')).uploadFile(after);
  await sees('[data-state=done]', 'relay', '200 ms');
  await (await page.$('#file')).uploadFile(...loose);
  await sees('[data-state=done]', 'cells.prv');
}

async function followTheFinding() {
  await click('tr:last-child [id^=open-]');
  await sees('#findings li:first-child h3', 'refine');
  await click('.moment');
  await sees('#origin', 'rank 2', 'refine');
}

async function zoom() {
  const spans = (least, most) => until((least, most) => {
    const query = new URLSearchParams(location.search);
    return query.get('to') - query.get('from') > least && query.get('to') - query.get('from') < most;
  }, least, most);
  await click('#close');
  await click('#reset');
  await spans(0.39, 0.41);
  const { x, y, width, height } = await (await page.$('#timeline')).boundingBox();
  await page.mouse.move(Math.round(x + width / 2), Math.round(y + height / 2));
  await page.mouse.wheel({ deltaY: -200 });
  await spans(0.1, 0.3);
  await sees('#status', 'read from the trace');
  // The picture has the colour that the legend gives to the slow function.
  await until(() => {
    const canvas = document.getElementById('timeline');
    const entry = [...document.querySelectorAll('.legend li')].find((li) => li.innerText === 'refine');
    const colour = getComputedStyle(entry.firstChild).backgroundColor;
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    let pixels = 0;
    for (let i = 0; i < data.length; i += 4 * 97) pixels += colour === `rgb(${data[i]}, ${data[i + 1]}, ${data[i + 2]})`;
    return pixels > 20;
  });
}

async function predict() {
  await click('.tabs a[href$=whatif]');
  await sees('h1', 'What if');
  await click('#predict');
  await sees('#outcome', 'refine runs 2 times as fast', '240 ms', '40%');
}

async function compare() {
  await click('header .brand');
  await click('[data-title^=relay]');
  await click('[data-title^=before]');
  await click('#compare-button');
  await sees('h1', '50% (200 ms) shorter');
}

async function signOut() {
  await click('#sign-out');
  await sees('h1', 'Sign in');
  assert(page.url().startsWith(base), `a redirect has led to ${page.url()}`);
  assert.deepEqual(await browser.cookies(), []);
}

try {
  for (const step of [signIn, upload, followTheFinding, zoom, predict, compare, signOut]) {
    console.log(step.name);
    await step();
    assert.deepEqual(errors, []);
  }
} catch (error) {
  console.log(page.url(), errors, await page.evaluate(() => document.body.innerText).catch(String));
  throw error;
} finally {
  await browser.close();
}
