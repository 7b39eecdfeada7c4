import {get, observing, path, queryString} from '../lib/api.js';
import {appTable} from '../lib/apps.js';
import {h} from '../lib/dom.js';
import {MEMORY, amounts, memory, quantity} from '../lib/format.js';
import {lentText} from '../lib/lending.js';
import {card, heading, meter, sourceOf, stateBadge, table} from '../lib/parts.js';
import {legend, partitionChoice, queueBar, queueTable} from '../lib/queues.js';

const shownRows = 200;

/** @param {string} queue its path, with a link on each ancestor */
function breadcrumbs(queue) {
  const parts = queue.split('.');
  return h('span', parts.map((part, i) => (i === parts.length - 1 ? part : [h('a.above', {href: path`#/queues/${parts.slice(0, i + 1).join('.')}`}, part), '.'])));
}

/** @param {string} queue its path */
const parentOf = queue => queue.split('.').slice(0, -1).join('.');

/** @param {any} queue */
function summary(queue) {
  const [allocated, guarantee, borrowed, pending, maximum] = ['allocated', 'guarantee', 'borrowed', 'pending', 'maximum'].map(name => queue[name][queue.binding]);
  /** @param {number} value */
  const spell = value => quantity(queue.binding, value);
  const holds = borrowed > 0 ? `It holds ${spell(allocated)}: its guarantee of ${spell(guarantee)}, and ${spell(borrowed)} borrowed.`
    : `It holds ${spell(allocated)} of its guarantee of ${spell(guarantee)}.`;
  const lent = queue.lent ? ` Beside that it has ${lentText(queue)}.` : '';
  return `${holds}${lent} It may grow to ${spell(maximum)}${pending > 0 ? `, and asks for ${spell(pending)} more` : ''}.`;
}

/** @param {{title: string, figures: any[]}} section */
const sectionCard = section => card(section.title, h('dl.figures', section.figures.map(figure => h('div',
  h('dt', figure.name), h('dd.value', figure.value),
  h('dd.sub', figure.meaning, figure.setting && h('span.source', {title: figure.setting.key}, sourceOf(figure.setting)))))));

/** @param {any[]} users */
const userTable = users => table([
  ['User', user => user.name],
  users[0].limit && ['Of their limit', user => meter(user.allocated[user.binding], user.limit[user.binding]), 'grow wide'],
  ['Holds', user => amounts(user.allocated, user.binding), 'num'],
  users[0].limit && ['Limit', user => quantity(user.binding, user.limit[user.binding]), 'num'],
  ['Pending', user => amounts(user.pending, user.binding), 'num wide'],
  ['AM use', user => memory(user.amUsed[MEMORY]) + (user.amLimit ? ` of ${memory(user.amLimit[MEMORY])}` : ''), 'num wide'],
  ['Weight', user => user.weight, 'num wide'],
  ['Active apps', user => `${user.activeApps} of ${user.apps}`, 'num wide'],
], users.toSorted((a, b) => b.allocated[MEMORY] - a.allocated[MEMORY]), '', {most: shownRows});

/** @type {import('../main.js').Page} */
export default {
  path: '/queues/:name',
  async render({name}, {partition}) {
    const [page, apps] = await Promise.all([
      get(path`/queues/${name}`, {partition}), get('/apps', {queue: name, state: 'active', sort: 'wait', limit: 5})]);
    const [queue, ...below] = page.queues;
    return [
      heading([breadcrumbs(queue.path), stateBadge(queue.state)], `${queue.dynamic ? 'Auto-created' : 'Configured'} ${queue.leaf ? 'leaf' : 'parent'} queue`,
        [partitionChoice(page.partitions),
          h('a.button', {href: `#/whatif${queryString({queue: parentOf(queue.path), partition})}`}, 'What if…'),
          !observing && h('a.button', {href: path`#/preemptions?queue=${queue.path}`}, 'Preemptions')]),
      card(null, h('div.body.large', h('p.lead', summary(queue)), queueBar(queue, queue.binding, Math.max(queue.maximum[queue.binding], queue.allocated[queue.binding])), legend())),
      below.length > 0 && card('Queues below', queueTable(page, below, {most: shownRows})),
      page.users.length > 0 && card('Users', userTable(page.users), page.users[0].limit && h('span.muted', 'A user at or below the limit gets one more container')),
      card('Applications', appTable(apps, 'No application is in this queue.'), h('a', {href: path`#/apps?queue=${queue.path}`}, 'All its applications')),
      h('div.masonry', page.sections.map(sectionCard)),
    ];
  },
};
