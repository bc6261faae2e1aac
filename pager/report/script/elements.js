// Elements and wording. The conversation's text reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const whole = new Intl.NumberFormat("en").format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${whole(count)} ${count === 1 ? noun : `${noun}s`}`;
const oneLine = (text, width) => text.slice(0, 4 * width).trim().replace(/\s+/g, " ").slice(0, width);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}
