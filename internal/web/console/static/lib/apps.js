// Applications and containers as rows.

import {observing, path} from './api.js';
import {h} from './dom.js';
import {amounts, duration, time} from './format.js';
import {extraBadge, lentText} from './lending.js';
import {andMore, appLink, badge, classBadge, nodeLink, queueLink, stateBadge, table, twoLines} from './parts.js';
import {presentUse} from './use.js';

/** An application that finished shows its own verdict. @param {any} app */
export const appState = app => stateBadge(app.state === 'FINISHED' && ['SUCCEEDED', 'FAILED', 'KILLED'].includes(app.finalStatus) ? app.finalStatus : app.state);

/** @param {any} page a reply of /clew/v1/apps @param {string} ifNone @param {boolean} [paged] */
export function appTable(page, ifNone, paged) {
  /** @param {any} app */
  const waits = app => app.waitClass && h('div.reason', classBadge(app.waitClass, `${app.waitClass} · ${duration(page.nowMs - app.waitSinceMs)}`),
    h('div.sub.clamp', {title: app.why}, app.why));
  return [table([
    ['Application', app => twoLines(h('span.name', {title: app.name}, appLink(app.id, app.name)), h('span.id', app.id))],
    ['User and queue', app => twoLines(app.user, queueLink(app.queue)), 'wide'],
    ['State', appState],
    ['Waits for', waits, 'grow tuck'],
    ['Holds', app => app.containers > 0 && [amounts(app.allocated), app.lent && h('div.sub', lentText(app))], 'num wide'],
    ['Age', app => twoLines(duration((app.finishMs || page.nowMs) - app.submitMs), time(app.submitMs)), 'num wide'],
  ], page.apps, ifNone), !paged && andMore(page.total - page.apps.length)];
}

/** @param {string} app @param {string} container */
export const logsLink = (app, container) => !observing && h('a', {href: path`#/apps/${app}/logs?container=${container}`}, 'Logs');

/** @param {any[]} containers @param {number} nowMs @param {'node' | 'app'} by the column that tells them apart */
export const containerTable = (containers, nowMs, by) => table([
  ['Container', k => [h('span.id', k.id), k.master && badge('plain', 'AM', 'ApplicationMaster'), extraBadge(k)]],
  by === 'node' ? ['Node', k => nodeLink(k.node), 'grow wide'] : ['Application', k => twoLines(h('span.name', appLink(k.app, k.name)), k.user), 'grow'],
  ['Size', k => amounts(k.size), 'num wide'],
  containers.some(k => k.use) && ['Uses', k => k.use && presentUse(k.use), 'num'],
  ['Age', k => duration(nowMs - k.startMs), 'num wide'],
  ['', k => logsLink(k.app, k.id)],
], containers, 'No container is running.');
