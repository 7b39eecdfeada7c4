// The parts that pages are made of.

import {path} from './api.js';
import {signIn} from './dialogs.js';
import {h} from './dom.js';
import {number, sentenceCase} from './format.js';
import {here, storeInQuery, withQuery} from './router.js';

/** @typedef {import('./dom.js').Child} Child */

/** @param {Child} title @param {Child} [below] @param {Child} [actions] */
export const heading = (title, below, actions) =>
  h('div.heading', h('div', h('h1', title), below && h('p.muted', below)), actions && h('div.actions', actions));

/** @param {Child} title @param {Child} content @param {Child} [aside] */
export const card = (title, content, aside) =>
  h('section.card', (title || aside) && h('header', title && h('h2', title), aside && h('div.aside', aside)), content);

/** @param {string} label @param {Child} value @param {Child} [below] @param {string} [href] */
export const tile = (label, value, below, href) =>
  h(href ? 'a.tile' : 'div.tile', {href}, h('div.label', label), h('div.value', value), h('div.below', below));

/** @param {...Child} children */
export const tiles = (...children) => h('div.tiles', children);

/** @param {'good' | 'warn' | 'bad' | 'info'} tone @param {...Child} children */
export const notice = (tone, ...children) => h('div.notice', {class: tone}, children);

/** @param {...Child} children */
export const empty = (...children) => h('p.empty', children);

/** @param {string} what the thing that needs a name */
export const needsName = what => notice('info', h('span', what), h('button.button', {onclick: signIn}, 'Sign in'));

/** @param {string} tone @param {string} text @param {string} [title] */
export const badge = (tone, text, title) => h('span.badge', {class: tone, title}, text);

/** @type {Record<string, string>} */
const stateTones = {
  RUNNING: 'good', SUCCEEDED: 'good', ACCEPTED: 'warn', DRAINING: 'warn', DECOMMISSIONING: 'warn', FAILED: 'bad', LOST: 'bad', UNHEALTHY: 'bad', STOPPED: 'bad',
};

/** @param {string} state of an application, an attempt, a queue or a node */
export const stateBadge = state => badge(stateTones[state] ?? 'plain', sentenceCase(state));

/** @type {Record<string, string>} */
export const waitClasses = {
  admission: 'Its ApplicationMaster may not start yet',
  starting: 'Its ApplicationMaster has a container and has not registered',
  quota: 'A limit or other work holds its containers back',
  placement: 'Limits allow a container, but no node takes it',
};

/** @param {string} name @param {string} [text] */
export const classBadge = (name, text = name) => badge(name, text, waitClasses[name]);

/** @param {string} id @param {string} [text] */
export const appLink = (id, text) => (id ? h('a', {href: path`#/apps/${id}`}, text || id) : h('span.muted', 'another user’s'));

/** @param {string} queue its full path */
export const queueLink = queue => h('a.quiet', {href: path`#/queues/${queue}`}, queue);

/** @param {string} id */
export const nodeLink = id => h('a.quiet', {href: path`#/nodes/${id}`}, id);

/** @param {Child} first @param {Child} second */
export const twoLines = (first, second) => [h('div', first), h('div.sub', second)];

/**
 * @template Row
 * @typedef {[title: Child, cell: (row: Row) => Child, classes?: string]} Column
 * The classes are num (right-aligned), grow (takes the spare width), wide (left out on a narrow screen) and tuck
 * (moved under the first column where room is short).
 */

/**
 * @template Row @param {(Column<Row> | false)[]} columns @param {Row[]} rows @param {Child} [ifNone]
 * @param {{most?: number, key?: (row: Row) => string}} [options] key keeps an opened row with its entry
 */
export function table(columns, rows, ifNone, {most = Infinity, key} = {}) {
  if (!rows?.length) return empty(ifNone);
  const shown = columns.filter(column => !!column);
  const tucked = shown.filter(([, , classes]) => classes?.split(' ').includes('tuck'));
  /** @param {Row} row */
  const under = row => tucked.map(([title, cell]) => {
    const content = cell(row);
    return content && h('div.tucked', h('span.sub', title, ' '), content);
  });
  /** @param {Row} row */
  const cells = row => shown.map(([, cell, classes], i) => h('td', {class: classes}, orDash(cell(row)), i === 0 && under(row)));
  return h('div.scroll', h('table',
    h('thead', h('tr', shown.map(([title, , classes]) => h('th', {class: classes}, title)))),
    h('tbody', rows.slice(0, most).map(row => h('tr', {'data-key': key?.(row)}, cells(row))))), andMore(rows.length - most));
}

/** @param {number} count how many a list leaves out */
export const andMore = count => count > 0 && h('p.rest', `and ${number(count)} more`);

/** @param {Child} cell */
const orDash = cell => cell || h('span.faint', '–');

/** @typedef {[value: string, text: Child, count?: number]} Option */

/** @param {string} name the query parameter @param {Option[]} options @param {string} [usual] the default */
export function choice(name, options, usual = options[0][0]) {
  const chosen = here().query[name] ?? usual;
  return h('nav.choice', options.map(([value, text, count]) =>
    h('a', {href: withQuery({[name]: value === usual ? '' : value}), 'aria-current': value === chosen && 'true'}, text, count !== undefined && h('span.count', number(count)))));
}

/** @param {string} placeholder */
export const searchBox = placeholder => h('input.search',
  {type: 'search', placeholder, 'aria-label': placeholder, value: here().query.q ?? '', oninput: storeInQuery('q')});

/** @param {{total: number, offset: number, limit: number}} page */
export function pager({total, offset, limit}) {
  if (total <= limit && offset === 0) return null;
  /** @param {string} text @param {number} to @param {boolean} allowed */
  const step = (text, to, allowed) => h('a.button', {href: allowed && withQuery({offset: to}), 'aria-disabled': !allowed && 'true'}, text);
  return h('footer.pager', h('span.muted', `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + limit, total))} of ${number(total)}`),
    step('Previous', Math.max(offset - limit, 0), offset > 0), step('Next', offset + limit, offset + limit < total));
}

/** @param {string} kind @param {number} from @param {number} to @param {number} scale a span of a bar */
export function span(kind, from, to, scale) {
  /** @param {number} value */
  const at = value => 100 * Math.min(value / (scale || 1), 1);
  return h('i', {class: kind, style: {left: `${at(from)}%`, width: `${Math.max(at(to) - at(from), 0)}%`}});
}

/** @param {number} value @param {number} total @param {number} [measured] drawn as a thin line inside */
export const meter = (value, total, measured = 0) =>
  h('div.bar.meter', {role: 'img', 'aria-label': `${number(value)} of ${number(total)}`}, span('used', 0, value, total), span('measured', 0, measured, total));

/** @param {[term: string, value: Child][]} pairs those without a value are left out */
export const facts = pairs => h('dl.facts', pairs.filter(([, value]) => value || value === 0).map(([term, value]) => h('div', h('dt', term), h('dd', value))));

/** @param {{key: string, file?: string, line?: number}} source where a setting is written */
export const sourceOf = source => (source.file ? `${source.file.split('/').pop()}:${source.line}` : 'default');
