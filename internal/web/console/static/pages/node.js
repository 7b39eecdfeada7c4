import {get, observing, path} from '../lib/api.js';
import {containerTable} from '../lib/apps.js';
import {h} from '../lib/dom.js';
import {MEMORY, amount, duration, memory, plural, typeName, typesOf} from '../lib/format.js';
import {drainText} from '../lib/nodes.js';
import {borrowingFacts, nodeLendingText} from '../lib/lending.js';
import {card, facts, heading, meter, needsName, notice, stateBadge, tile, tiles} from '../lib/parts.js';

/** @type {import('../main.js').Page} */
export default {
  path: '/nodes/:id',
  async render({id}) {
    const node = await get(path`/nodes/${id}`);
    const drain = drainText(node, node.nowMs);
    const lending = observing ? undefined : node.lending;
    const hidden = node.containers - node.running.length;
    /** @param {string} type */
    const resourceTile = type => tile(typeName(type), [amount(type, node.allocated[type]), h('small', ` of ${amount(type, node.total[type])}`)],
      [meter(node.allocated[type], node.total[type], node.used[type]), type in node.used && `${amount(type, node.used[type])} really used`]);
    return [
      heading([node.id, stateBadge(node.state)]),
      h('div.stack', node.health && notice(node.state === 'UNHEALTHY' || node.suspended ? 'bad' : 'info', node.health),
        drain && notice('warn', drain),
        node.silent && notice('warn', 'Its heartbeats are late, so it gets no new containers.')),
      tiles(typesOf(node.total).map(resourceTile),
        lending?.lent && tile('Lent', memory(lending.lent[MEMORY]), `to ${plural(lending.containers, 'extra container')}`)),
      card(null, facts([
        ['Rack', node.rack], ['Partition', node.partition || 'default'], ['Last heard', node.heardMs > 0 && `${duration(node.nowMs - node.heardMs)} ago`],
        ['Version', node.version], ['Its own page', h('a', {href: `${location.protocol}//${node.web}/node`}, node.web)],
        ['Lending', lending && nodeLendingText(lending)], ...borrowingFacts(lending?.borrowing),
      ])),
      !observing && (node.running.length > 0 || hidden <= 0) && card('Containers', containerTable(node.running, node.nowMs, 'app')),
      !observing && hidden > 0 && needsName(`Not shown: ${plural(hidden, 'container')} of applications that you may not view.`),
    ];
  },
};
