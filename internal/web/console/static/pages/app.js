import {address, call, get, observing, path} from '../lib/api.js';
import {appState, containerTable, logsLink} from '../lib/apps.js';
import {ask} from '../lib/dialogs.js';
import {h} from '../lib/dom.js';
import {estimateCard} from '../lib/estimate.js';
import {endedCard, troubleCards} from '../lib/failures.js';
import {MEMORY, amounts, duration, memory, number, percent, plural, time, work} from '../lib/format.js';
import {borrowingFacts, lentText} from '../lib/lending.js';
import {card, facts, heading, meter, needsName, nodeLink, queueLink, stateBadge, table, tile, tiles} from '../lib/parts.js';
import {useCard} from '../lib/use.js';
import {waitedBar, whyCard} from '../lib/why.js';

/** @param {any} app */
function kill(app) {
  const body = [h('p', `This ends ${app.name || app.id}, of user ${app.user}, and its ${plural(app.containers, 'container')}.`),
    h('input', {name: 'note', placeholder: 'Reason, for its diagnostics', 'aria-label': 'Reason'})];
  ask({title: 'Kill the application?', body, action: 'Kill', danger: true}, answers => call(path`/ws/v1/cluster/apps/${app.id}/state`, {}, {
    method: 'PUT', headers: {'Content-Type': 'application/json'}, body: JSON.stringify({state: 'KILLED', diagnostics: answers.get('note')}),
  }));
}

/** @param {any} app */
const actions = app => !observing && [
  app.hasPage && h('a.button.primary', {href: address(path`/proxy/${app.id}/`)}, app.finishMs ? 'History' : 'Application UI'),
  h('a.button', {href: path`#/apps/${app.id}/logs`}, 'Logs'),
  app.mayModify && !app.finishMs && h('button.button.danger', {onclick: () => kill(app)}, 'Kill'),
];

/** @param {any} app @param {any} why */
function figures(app, why) {
  const waitedMs = Object.values(why.waitedMs).reduce((sum, ms) => sum + ms, 0);
  return tiles(
    !app.finishMs && tile('Holds', memory(app.allocated[MEMORY]),
      [plural(app.containers, 'container'), plural(app.allocated.vcores, 'vcore'), lentText(app)].filter(Boolean).join(' · ')),
    !app.finishMs && tile('Asks for', memory(app.pending[MEMORY]), plural(app.pending.vcores, 'vcore')),
    tile(app.finishMs ? 'Took' : 'Age', duration((app.finishMs || app.nowMs) - app.submitMs),
      app.finishMs ? `ended ${time(app.finishMs)}` : [meter(app.progress, 1), `${percent(app.progress)} done, by its own report`]),
    tile('Waited', duration(waitedMs), waitedBar(why.waitedMs)),
    app.finishMs > 0 && tile('Consumed', work(app.resourceSeconds), `${number(app.resourceSeconds.vcores)} vcore-seconds`));
}

/** @param {any} app */
const viewersParts = app => [
  app.asks && card('Still asks for', table([
    ['Containers', row => number(row.count), 'num'],
    ['Each', row => amounts(row.size), 'grow'],
    ['Priority', row => String(row.priority), 'num'],
    ['Partition', row => row.partition || 'default', 'wide'],
    ['Prefers', row => row.places > 0 && `${number(row.places)} hosts and racks`, 'wide'],
  ], app.asks)),
  app.use && useCard(app),
  app.running && card('Containers', containerTable(app.running, app.nowMs, 'node'), app.running.length < app.containers && `The first ${app.running.length} of ${number(app.containers)}`),
  app.ended && endedCard(app.id, app.ended),
  app.attempts && card('Attempts', table([
    ['#', attempt => attempt.number],
    ['State', attempt => stateBadge(attempt.state)],
    ['Started', attempt => time(attempt.startMs), 'wide'],
    ['Node', attempt => attempt.node && nodeLink(attempt.node), 'wide'],
    ['Diagnostics', attempt => attempt.diagnostics && h('details', h('summary', attempt.diagnostics.split('\n')[0].slice(0, 120)), h('pre', attempt.diagnostics)), 'grow wrap'],
    ['', attempt => attempt.container && logsLink(app.id, attempt.container)],
  ], app.attempts)),
];

/** @type {import('../main.js').Page} */
export default {
  path: '/apps/:id',
  async render({id}) {
    const [app, why] = await Promise.all([get(path`/apps/${id}`), get(path`/apps/${id}/why`)]);
    return [
      heading([h('span.title', app.name || app.id), appState(app)], h('span.id', app.id), actions(app)),
      why.waiting && whyCard(why),
      why.estimate && estimateCard(why.estimate),
      troubleCards(why),
      app.diagnostics && card('Diagnostics', h('pre', app.diagnostics)),
      figures(app, why),
      card(null, facts([
        ['User', app.user], ['Queue', queueLink(app.queue)], ['Type', app.type], ['Priority', app.priority], ['Submitted', time(app.submitMs)],
        ['Lifetime ends', app.expiresMs > 0 && time(app.expiresMs)], ['Tags', app.tags?.join(', ')],
        ['Preempted', app.preemptedContainers > 0 && plural(app.preemptedContainers, 'container')],
        ...borrowingFacts(app.borrowing),
      ])),
      app.mayView ? viewersParts(app) : needsName(observing
        ? 'Diagnostics and containers are for its owner and administrators.'
        : 'Diagnostics, containers and logs are for its owner, its view ACL and administrators.'),
    ];
  },
};
