BEGIN TRANSACTION;
CREATE TABLE activations ( task TEXT NOT NULL, skill TEXT NOT NULL, tenant TEXT NOT NULL, role TEXT NOT NULL, source TEXT NOT NULL, digest TEXT NOT NULL, lessons TEXT NOT NULL, at DOUBLE NOT NULL, PRIMARY KEY (task, skill) );
CREATE TABLE calls ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL, tenant TEXT NOT NULL, subject TEXT NOT NULL, purpose TEXT NOT NULL, model TEXT NOT NULL, at DOUBLE NOT NULL, prompt_tokens INTEGER NOT NULL, completion_tokens INTEGER NOT NULL );
CREATE TABLE candidates ( id TEXT NOT NULL, tenant TEXT NOT NULL, scope TEXT NOT NULL, skill TEXT NOT NULL, workflow_key TEXT NOT NULL, tools TEXT NOT NULL, reflector TEXT NOT NULL, reason TEXT NOT NULL, round INTEGER NOT NULL, support INTEGER NOT NULL, fresh INTEGER NOT NULL, change INTEGER NOT NULL, description TEXT NOT NULL, steps TEXT NOT NULL, status TEXT NOT NULL, founder BOOLEAN NOT NULL, blocked_since DOUBLE NOT NULL, lifts_wanted INTEGER NOT NULL, topic TEXT NOT NULL, PRIMARY KEY (id) );
INSERT INTO "candidates" VALUES('ca-22932a752a9c5831e434','','','ship-order','ship-order','["get_order","ship_order"]','miner','',0,3,3,4,'Use when the task is to ship order. Lists the calls that worked, in order.','["Call `get_order` with `order_id`","Call `ship_order` with `order_id`"]','promoted',1,0.0,0,'[]');
CREATE TABLE checkouts ( id TEXT NOT NULL, tenant TEXT NOT NULL, name TEXT NOT NULL, project TEXT NOT NULL, home TEXT NOT NULL, folders TEXT NOT NULL, remote TEXT NOT NULL, is_top BOOLEAN NOT NULL, encloses BOOLEAN NOT NULL, PRIMARY KEY (id) );
CREATE TABLE clusters ( id TEXT NOT NULL, tenant TEXT NOT NULL, scope TEXT NOT NULL, skill TEXT NOT NULL, workflow_key TEXT NOT NULL, tools TEXT NOT NULL, reflector TEXT NOT NULL, reason TEXT NOT NULL, round INTEGER NOT NULL, support INTEGER NOT NULL, fresh INTEGER NOT NULL, change INTEGER NOT NULL, pattern_key TEXT NOT NULL, summary TEXT NOT NULL, recovery TEXT NOT NULL, applies_when TEXT NOT NULL, status TEXT NOT NULL, blocks INTEGER NOT NULL, lesson TEXT NOT NULL, PRIMARY KEY (id) );
INSERT INTO "clusters" VALUES('cl-1eac17a3b78b4ebae5bb','','','','refund-order','["refund_order"]','miner','',0,3,3,2,'amount-number-exceeds-the-refundable-balance-0d75b7','`refund_order` fails with the error "amount [number] exceeds the refundable balance".','','["About to call `refund_order`"]','activated',0,'le-153527d149357a85fabd');
CREATE TABLE drafts ( id TEXT NOT NULL, tenant TEXT NOT NULL, task TEXT NOT NULL, app TEXT NOT NULL, user TEXT NOT NULL, version INTEGER NOT NULL, gist TEXT NOT NULL, document TEXT NOT NULL, runs TEXT NOT NULL, created_at DOUBLE NOT NULL, PRIMARY KEY (id) );
CREATE TABLE editions ( skill TEXT NOT NULL, digest TEXT NOT NULL, revision INTEGER NOT NULL, PRIMARY KEY (skill, digest) );
INSERT INTO "editions" VALUES('sk-b5917e52a9200b404b01','85bb00926d7f4f1c842a486e64f999e470077c9bf29eb7b6aec48a0b063b41ed',1);
CREATE TABLE episodes ( id TEXT NOT NULL, tenant TEXT NOT NULL, source TEXT NOT NULL, task TEXT NOT NULL, family TEXT NOT NULL, app TEXT NOT NULL, user TEXT NOT NULL, digests TEXT NOT NULL, body TEXT, classed TEXT NOT NULL, status TEXT NOT NULL, note TEXT NOT NULL, reflector TEXT, skill TEXT NOT NULL, skill_digest TEXT NOT NULL, succeeded BOOLEAN, tool_calls INTEGER NOT NULL, completed_at DOUBLE NOT NULL, dated BOOLEAN NOT NULL, received_at DOUBLE NOT NULL, feedback BOOLEAN, checkout TEXT NOT NULL, PRIMARY KEY (id) );
INSERT INTO "episodes" VALUES('ep-97dc05ef91cd51d6fb6e','','forge','f0','97dc05ef91cd51d6fb6e','','','["3016930eb7c2b1e1f790"]','{"task_id":"f0","goal":"Refund order f0 for the customer","final_verdict":"failure","lineage":[{"action_semantics":"get_order","input_keys":["order_id"],"execution_status":"succeeded"},{"action_semantics":"refund_order","input_keys":["order_id"],"execution_status":"failed","reason":"amount [number] exceeds the refundable balance"}]}','failure','reflected','','miner','','',0,2,1.79890348123888206477e+09,0,1.79890348123888206477e+09,NULL,'');
INSERT INTO "episodes" VALUES('ep-42dfcd058a7367a2a21f','','forge','f1','42dfcd058a7367a2a21f','','','["bfb79a247eaa313a397d"]','{"task_id":"f1","goal":"Refund order f1 for the customer","final_verdict":"failure","lineage":[{"action_semantics":"get_order","input_keys":["order_id"],"execution_status":"succeeded"},{"action_semantics":"refund_order","input_keys":["order_id"],"execution_status":"failed","reason":"amount [number] exceeds the refundable balance"}]}','failure','reflected','','miner','','',0,2,1.79890348123930740361e+09,0,1.79890348123930740361e+09,NULL,'');
INSERT INTO "episodes" VALUES('ep-2e2319560167cfe6849d','','forge','f2','2e2319560167cfe6849d','','','["c2e28613fa1956e8077e"]','{"task_id":"f2","goal":"Refund order f2 for the customer","final_verdict":"failure","lineage":[{"action_semantics":"get_order","input_keys":["order_id"],"execution_status":"succeeded"},{"action_semantics":"refund_order","input_keys":["order_id"],"execution_status":"failed","reason":"amount [number] exceeds the refundable balance"}]}','failure','reflected','','miner','','',0,2,1.79890348123950576781e+09,0,1.79890348123950576781e+09,NULL,'');
INSERT INTO "episodes" VALUES('ep-66629b989dda6de23028','','forge','s0','66629b989dda6de23028','','','["0f02f043a5402da055d8","transcript:8d9cae4b59e8b964c42b"]','{"task_id":"s0","goal":"Refund order s0 for the customer","final_verdict":"success","lineage":[{"action_semantics":"get_order","input_keys":["order_id"],"execution_status":"succeeded"},{"action_semantics":"ship_order","input_keys":["order_id"],"execution_status":"succeeded"}]}','success','reflected','','miner','','',1,2,1.79890348123976683619e+09,0,1.79890348123976683619e+09,NULL,'');
INSERT INTO "episodes" VALUES('ep-7c30fadee4e3acd3af07','','forge','s1','7c30fadee4e3acd3af07','','','["76cfeda46ebdf195fbc2","transcript:4fc3a137e561c3675772"]','{"task_id":"s1","goal":"Refund order s1 for the customer","final_verdict":"success","lineage":[{"action_semantics":"get_order","input_keys":["order_id"],"execution_status":"succeeded"},{"action_semantics":"ship_order","input_keys":["order_id"],"execution_status":"succeeded"}]}','success','reflected','','miner','','',1,2,1.79890348123999786376e+09,0,1.79890348123999786376e+09,NULL,'');
INSERT INTO "episodes" VALUES('ep-a6d00e62f5fd33eea1e2','','forge','s2','a6d00e62f5fd33eea1e2','','','["7004bc3291fd85d13360","transcript:ad94ea8d17270c84c443"]','{"task_id":"s2","goal":"Refund order s2 for the customer","final_verdict":"success","lineage":[{"action_semantics":"get_order","input_keys":["order_id"],"execution_status":"succeeded"},{"action_semantics":"ship_order","input_keys":["order_id"],"execution_status":"succeeded"}]}','success','reflected','','miner','','',1,2,1.79890348124016189574e+09,0,1.79890348124016189574e+09,NULL,'');
CREATE TABLE events ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL, at DOUBLE NOT NULL, name TEXT NOT NULL, subject TEXT NOT NULL, actor TEXT NOT NULL, detail TEXT NOT NULL );
INSERT INTO "events" VALUES(1,'',1.79890348124382734302e+09,'episode_created','ep-97dc05ef91cd51d6fb6e','','failure');
INSERT INTO "events" VALUES(2,'',1.79890348124383473394e+09,'episode_created','ep-42dfcd058a7367a2a21f','','failure');
INSERT INTO "events" VALUES(3,'',1.79890348124383664136e+09,'episode_created','ep-2e2319560167cfe6849d','','failure');
INSERT INTO "events" VALUES(4,'',1.79890348124383854869e+09,'episode_created','ep-66629b989dda6de23028','','success');
INSERT INTO "events" VALUES(5,'',1.79890348124384117124e+09,'episode_created','ep-7c30fadee4e3acd3af07','','success');
INSERT INTO "events" VALUES(6,'',1.79890348124384307857e+09,'episode_created','ep-a6d00e62f5fd33eea1e2','','success');
INSERT INTO "events" VALUES(7,'',1.79890348172109603881e+09,'cluster_founded','cl-1eac17a3b78b4ebae5bb','','');
INSERT INTO "events" VALUES(8,'',1.7989034817211205959e+09,'episode_assessed','ep-97dc05ef91cd51d6fb6e','','by the miner: cl-1eac17a3b78b4ebae5bb');
INSERT INTO "events" VALUES(9,'',1.79890348172115683558e+09,'episode_assessed','ep-42dfcd058a7367a2a21f','','by the miner: cl-1eac17a3b78b4ebae5bb');
INSERT INTO "events" VALUES(10,'',1.79890348172118473045e+09,'episode_assessed','ep-2e2319560167cfe6849d','','by the miner: cl-1eac17a3b78b4ebae5bb');
INSERT INTO "events" VALUES(11,'',1.79890348172127699849e+09,'candidate_founded','ca-22932a752a9c5831e434','','');
INSERT INTO "events" VALUES(12,'',1.79890348172135448455e+09,'episode_assessed','ep-66629b989dda6de23028','','by the miner: ca-22932a752a9c5831e434');
INSERT INTO "events" VALUES(13,'',1.79890348172140693665e+09,'episode_assessed','ep-7c30fadee4e3acd3af07','','by the miner: ca-22932a752a9c5831e434');
INSERT INTO "events" VALUES(14,'',1.79890348172145414355e+09,'episode_assessed','ep-a6d00e62f5fd33eea1e2','','by the miner: ca-22932a752a9c5831e434');
INSERT INTO "events" VALUES(15,'',1.79890348174805903436e+09,'cluster_activated','cl-1eac17a3b78b4ebae5bb','','le-153527d149357a85fabd');
INSERT INTO "events" VALUES(16,'',1.79890348174939417838e+09,'lesson_activated','le-153527d149357a85fabd','','');
INSERT INTO "events" VALUES(17,'',1.79890348178290414814e+09,'revision_live','sk-b5917e52a9200b404b01','','ship-order revision 1');
INSERT INTO "events" VALUES(18,'',1798903481.78532,'candidate_promoted','ca-22932a752a9c5831e434','','');
CREATE TABLE evolve_version ( version_num VARCHAR(32) NOT NULL, PRIMARY KEY (version_num) );
INSERT INTO "evolve_version" VALUES('0002');
CREATE TABLE flags ( id TEXT NOT NULL, value DOUBLE NOT NULL, note TEXT NOT NULL, PRIMARY KEY (id) );
CREATE TABLE jobs ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL, step TEXT NOT NULL, queue TEXT NOT NULL, subject TEXT NOT NULL, state TEXT NOT NULL, until DOUBLE NOT NULL, priority INTEGER NOT NULL, run TEXT NOT NULL, owner TEXT NOT NULL, token TEXT NOT NULL, strikes INTEGER NOT NULL, failures INTEGER NOT NULL, delays INTEGER NOT NULL, company INTEGER NOT NULL, again BOOLEAN NOT NULL, error TEXT NOT NULL, draft TEXT NOT NULL, kind TEXT NOT NULL, topic TEXT NOT NULL, family TEXT NOT NULL, completed_at DOUBLE NOT NULL, created_at DOUBLE NOT NULL );
CREATE TABLE kinds ( id TEXT NOT NULL, tenant TEXT NOT NULL, topic TEXT NOT NULL, targets TEXT NOT NULL, asked INTEGER NOT NULL, barren INTEGER NOT NULL, meets_lessons BOOLEAN NOT NULL, waiting INTEGER NOT NULL, due BOOLEAN NOT NULL, PRIMARY KEY (id) );
CREATE TABLE lessons ( id TEXT NOT NULL, tenant TEXT NOT NULL, cluster TEXT NOT NULL, skill TEXT NOT NULL, workflow_key TEXT NOT NULL, tools TEXT NOT NULL, applies_when TEXT NOT NULL, does_not_apply_when TEXT NOT NULL, failure_mode TEXT NOT NULL, recommendation TEXT NOT NULL, severity TEXT NOT NULL, status TEXT NOT NULL, reason TEXT NOT NULL, reflector TEXT, support INTEGER NOT NULL, against INTEGER NOT NULL, supersedes TEXT NOT NULL, superseded_by TEXT NOT NULL, created_at DOUBLE NOT NULL, activated_at DOUBLE, details TEXT, change INTEGER NOT NULL, PRIMARY KEY (id) );
INSERT INTO "lessons" VALUES('le-153527d149357a85fabd','','cl-1eac17a3b78b4ebae5bb','','refund-order','["refund_order"]','["About to call `refund_order`"]','["The task does not use `refund_order`"]','`refund_order` fails with the error "amount [number] exceeds the refundable balance".','Before you call `refund_order`, make sure that this error cannot arise. In none of 3 tasks did the next call work, so do not count on a retry.','advisory','active','','miner',3,0,'[]','',1.79890348174551081656e+09,1.79890348174831342701e+09,'{}',2);
CREATE TABLE prompt_lines ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL, digest TEXT NOT NULL, text TEXT NOT NULL, families INTEGER NOT NULL );
INSERT INTO "prompt_lines" VALUES(1,'','775d65285265c7e4aff6','Refund only to the original card.',3);
CREATE TABLE read_files ( id TEXT NOT NULL, stamp TEXT NOT NULL, PRIMARY KEY (id) );
CREATE TABLE rejects ( id TEXT NOT NULL, at DOUBLE NOT NULL, origin TEXT NOT NULL, reason TEXT NOT NULL, excerpt TEXT NOT NULL, PRIMARY KEY (id) );
CREATE TABLE revisions ( id TEXT NOT NULL, tenant TEXT NOT NULL, skill TEXT NOT NULL, number INTEGER NOT NULL, parent INTEGER NOT NULL, status TEXT NOT NULL, origin TEXT NOT NULL, candidate TEXT NOT NULL, workflow_key TEXT NOT NULL, sections TEXT NOT NULL, block TEXT, document BLOB, gates TEXT NOT NULL, evaluation TEXT NOT NULL, evidence TEXT NOT NULL, creates BOOLEAN NOT NULL, repair TEXT NOT NULL, was_served BOOLEAN NOT NULL, tried_as_canary BOOLEAN NOT NULL, watched BOOLEAN NOT NULL, inferred BOOLEAN NOT NULL, approved BOOLEAN NOT NULL, reviewer TEXT NOT NULL, comment TEXT NOT NULL, created_at DOUBLE NOT NULL, decided_at DOUBLE, PRIMARY KEY (id) );
INSERT INTO "revisions" VALUES('re-8f29035b3917e9e3c9ce','','ship-order',1,0,'live','miner','ca-22932a752a9c5831e434','ship-order','[{"workflow_key":"ship-order","description":"Use when the task is to ship order. Lists the calls that worked, in order.","preconditions":[],"steps":["Call `get_order` with `order_id`","Call `ship_order` with `order_id`"],"verification_checkpoints":["`ship_order` returned no error"],"recovery_guidance":[],"applicability_boundaries":["This is the order of calls, not permission to make them: first check that the request and your own rules allow it"],"pitfalls":[]}]','## Learned workflow: ship-order

**Trigger:** Use when the task is to ship order. Lists the calls that worked, in order.

### Steps

1. Call `get_order` with `order_id`
2. Call `ship_order` with `order_id`

### Check the result

- `ship_order` returned no error

### Limits

- This is the order of calls, not permission to make them: first check that the request and your own rules allow it',X'2D2D2D0A6E616D653A20736869702D6F726465720A6465736372697074696F6E3A2022557365207768656E20746865207461736B20697320746F2073686970206F726465722E204C69737473207468652063616C6C73207468617420776F726B65642C20696E206F726465722E220A6D657461646174613A0A202067656E6572617465642D62793A2065766F6C7574696F6E2D776F726B6572730A2D2D2D0A0A232053686970206F726465720A0A3C212D2D2070616F733A6C6561726E65642D776F726B666C6F773A7374617274202D2D3E0A0A2323204C6561726E656420776F726B666C6F773A20736869702D6F726465720A0A2A2A547269676765723A2A2A20557365207768656E20746865207461736B20697320746F2073686970206F726465722E204C69737473207468652063616C6C73207468617420776F726B65642C20696E206F726465722E0A0A2323232053746570730A0A312E2043616C6C20606765745F6F7264657260207769746820606F726465725F6964600A322E2043616C6C2060736869705F6F7264657260207769746820606F726465725F6964600A0A23232320436865636B2074686520726573756C740A0A2D2060736869705F6F72646572602072657475726E6564206E6F206572726F720A0A232323204C696D6974730A0A2D205468697320697320746865206F72646572206F662063616C6C732C206E6F74207065726D697373696F6E20746F206D616B65207468656D3A20666972737420636865636B207468617420746865207265717565737420616E6420796F7572206F776E2072756C657320616C6C6F772069740A0A3C212D2D2070616F733A6C6561726E65642D776F726B666C6F773A656E64202D2D3E0A','[{"gate":"structure","verdict":"pass","reason":""},{"gate":"safety","verdict":"pass","reason":""},{"gate":"length","verdict":"pass","reason":""},{"gate":"effectiveness","verdict":"pass","reason":"3 verified successes in independent tasks"},{"gate":"generality","verdict":"pass","reason":""},{"gate":"conflicts","verdict":"pass","reason":""},{"gate":"lessons","verdict":"pass","reason":""}]','{"required":false,"candidate":"","baseline":"","cases":"","settings":"","passed":false,"summary":""}','["ep-a6d00e62f5fd33eea1e2","ep-7c30fadee4e3acd3af07","ep-66629b989dda6de23028"]',1,'',1,0,1,0,0,'','',1.79890348176516842847e+09,1.79890348177644038198e+09);
INSERT INTO "revisions" VALUES('re-3a073b0ef04344dac8fe','','ship-order',0,0,'archived','none','','','[]',NULL,NULL,'[]','{"required":false,"candidate":"","baseline":"","cases":"","settings":"","passed":false,"summary":""}','[]',0,'',0,0,1,0,0,'','',1.7989034817754914761e+09,NULL);
CREATE TABLE runs ( id TEXT NOT NULL, slot TEXT, tenant TEXT NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL, max_calls INTEGER NOT NULL, calls INTEGER NOT NULL, prompt_tokens INTEGER NOT NULL, completion_tokens INTEGER NOT NULL, started_at DOUBLE NOT NULL, PRIMARY KEY (id) );
INSERT INTO "runs" VALUES('run-846d6c05','run-846d6c05','','run-846d6c05','local',20,0,0,0,1.79890348122359251979e+09);
CREATE TABLE servings ( episode TEXT NOT NULL, lesson TEXT NOT NULL, at DOUBLE NOT NULL, PRIMARY KEY (episode, lesson) );
CREATE TABLE skills ( id TEXT NOT NULL, tenant TEXT NOT NULL, name TEXT NOT NULL, source TEXT NOT NULL, learned BOOLEAN NOT NULL, description TEXT NOT NULL, document BLOB NOT NULL, digest TEXT NOT NULL, file TEXT NOT NULL, stamp TEXT NOT NULL, present BOOLEAN NOT NULL, requires_programs TEXT NOT NULL, requires_variables TEXT NOT NULL, obstacle TEXT NOT NULL, live INTEGER NOT NULL, written INTEGER NOT NULL, canary INTEGER NOT NULL, canary_share DOUBLE NOT NULL, pinned BOOLEAN NOT NULL, retired BOOLEAN NOT NULL, retired_from INTEGER NOT NULL, change INTEGER NOT NULL, PRIMARY KEY (id) );
INSERT INTO "skills" VALUES('sk-b5917e52a9200b404b01','','ship-order','workspace',1,'Use when the task is to ship order. Lists the calls that worked, in order.',X'2D2D2D0A6E616D653A20736869702D6F726465720A6465736372697074696F6E3A2022557365207768656E20746865207461736B20697320746F2073686970206F726465722E204C69737473207468652063616C6C73207468617420776F726B65642C20696E206F726465722E220A6D657461646174613A0A202067656E6572617465642D62793A2065766F6C7574696F6E2D776F726B6572730A2D2D2D0A0A232053686970206F726465720A0A3C212D2D2070616F733A6C6561726E65642D776F726B666C6F773A7374617274202D2D3E0A0A2323204C6561726E656420776F726B666C6F773A20736869702D6F726465720A0A2A2A547269676765723A2A2A20557365207768656E20746865207461736B20697320746F2073686970206F726465722E204C69737473207468652063616C6C73207468617420776F726B65642C20696E206F726465722E0A0A2323232053746570730A0A312E2043616C6C20606765745F6F7264657260207769746820606F726465725F6964600A322E2043616C6C2060736869705F6F7264657260207769746820606F726465725F6964600A0A23232320436865636B2074686520726573756C740A0A2D2060736869705F6F72646572602072657475726E6564206E6F206572726F720A0A232323204C696D6974730A0A2D205468697320697320746865206F72646572206F662063616C6C732C206E6F74207065726D697373696F6E20746F206D616B65207468656D3A20666972737420636865636B207468617420746865207265717565737420616E6420796F7572206F776E2072756C657320616C6C6F772069740A0A3C212D2D2070616F733A6C6561726E65642D776F726B666C6F773A656E64202D2D3E0A','85bb00926d7f4f1c842a486e64f999e470077c9bf29eb7b6aec48a0b063b41ed','ship-order/SKILL.md','',1,'[]','[]','',1,1,0,0.0,0,0,0,2);
CREATE TABLE tallies ( name TEXT NOT NULL, tenant TEXT NOT NULL, day INTEGER NOT NULL, "key" TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (name, tenant, day, "key") );
INSERT INTO "tallies" VALUES('outcomes','',20820,'failure',3);
INSERT INTO "tallies" VALUES('tool_calls','',20820,'get_order',6);
INSERT INTO "tallies" VALUES('tool_calls','',20820,'refund_order',3);
INSERT INTO "tallies" VALUES('tool_errors','',20820,'refund_order',3);
INSERT INTO "tallies" VALUES('outcomes','',20820,'success',3);
INSERT INTO "tallies" VALUES('tool_calls','',20820,'ship_order',3);
INSERT INTO "tallies" VALUES('gates','',20820,'lesson:pass',1);
INSERT INTO "tallies" VALUES('gates','',20820,'structure:pass',1);
INSERT INTO "tallies" VALUES('gates','',20820,'safety:pass',1);
INSERT INTO "tallies" VALUES('gates','',20820,'length:pass',1);
INSERT INTO "tallies" VALUES('gates','',20820,'effectiveness:pass',1);
INSERT INTO "tallies" VALUES('gates','',20820,'generality:pass',1);
INSERT INTO "tallies" VALUES('gates','',20820,'conflicts:pass',1);
INSERT INTO "tallies" VALUES('gates','',20820,'lessons:pass',1);
CREATE TABLE transcripts ( id TEXT NOT NULL, tenant TEXT NOT NULL, family TEXT NOT NULL, entries TEXT NOT NULL, prompt TEXT NOT NULL, stored_at DOUBLE NOT NULL, PRIMARY KEY (id) );
INSERT INTO "transcripts" VALUES('ep-66629b989dda6de23028','','66629b989dda6de23028','[{"role":"user","text":"Refund the order"}]','[1]',1.79890348123976683619e+09);
INSERT INTO "transcripts" VALUES('ep-7c30fadee4e3acd3af07','','7c30fadee4e3acd3af07','[{"role":"user","text":"Refund the order"}]','[1]',1.79890348123999786376e+09);
INSERT INTO "transcripts" VALUES('ep-a6d00e62f5fd33eea1e2','','a6d00e62f5fd33eea1e2','[{"role":"user","text":"Refund the order"}]','[1]',1.79890348124016189574e+09);
CREATE TABLE votes ( target TEXT NOT NULL, episode TEXT NOT NULL, tenant TEXT NOT NULL, family TEXT NOT NULL, seated BOOLEAN NOT NULL, reflected BOOLEAN NOT NULL, reflector TEXT, verified BOOLEAN NOT NULL, round INTEGER NOT NULL, evidence TEXT NOT NULL, completed_at DOUBLE NOT NULL, PRIMARY KEY (episode, target) );
INSERT INTO "votes" VALUES('cl-1eac17a3b78b4ebae5bb','ep-97dc05ef91cd51d6fb6e','','97dc05ef91cd51d6fb6e',1,1,'miner',1,0,'{"eligibility":{"reason":"workflow_related","confidence":1.0},"workflow_key":"refund-order","pattern_key":"amount-number-exceeds-the-refundable-balance-0d75b7","pattern_summary":"`refund_order` fails with the error \"amount [number] exceeds the refundable balance\".","applies_when":["About to call `refund_order`"],"does_not_apply_when":["The task does not use `refund_order`"],"tools":["refund_order"]}',1.79890348123888206477e+09);
INSERT INTO "votes" VALUES('cl-1eac17a3b78b4ebae5bb','ep-42dfcd058a7367a2a21f','','42dfcd058a7367a2a21f',1,1,'miner',1,0,'{"eligibility":{"reason":"workflow_related","confidence":1.0},"workflow_key":"refund-order","pattern_key":"amount-number-exceeds-the-refundable-balance-0d75b7","pattern_summary":"`refund_order` fails with the error \"amount [number] exceeds the refundable balance\".","applies_when":["About to call `refund_order`"],"does_not_apply_when":["The task does not use `refund_order`"],"tools":["refund_order"]}',1.79890348123930740361e+09);
INSERT INTO "votes" VALUES('cl-1eac17a3b78b4ebae5bb','ep-2e2319560167cfe6849d','','2e2319560167cfe6849d',1,1,'miner',1,0,'{"eligibility":{"reason":"workflow_related","confidence":1.0},"workflow_key":"refund-order","pattern_key":"amount-number-exceeds-the-refundable-balance-0d75b7","pattern_summary":"`refund_order` fails with the error \"amount [number] exceeds the refundable balance\".","applies_when":["About to call `refund_order`"],"does_not_apply_when":["The task does not use `refund_order`"],"tools":["refund_order"]}',1.79890348123950576781e+09);
INSERT INTO "votes" VALUES('ca-22932a752a9c5831e434','ep-66629b989dda6de23028','','66629b989dda6de23028',1,1,'miner',1,0,'{"skill_name":"ship-order","workflow_key":"ship-order","description":"Use when the task is to ship order. Lists the calls that worked, in order.","lists":{"preconditions":[],"steps":["Call `get_order` with `order_id`","Call `ship_order` with `order_id`"],"verification_checkpoints":["`ship_order` returned no error"],"recovery_guidance":[],"applicability_boundaries":["This is the order of calls, not permission to make them: first check that the request and your own rules allow it"]},"tools":["get_order","ship_order"],"names":[],"echoes":[],"conflicted":false,"activated":false,"lessons":[],"score":null}',1.79890348123976683619e+09);
INSERT INTO "votes" VALUES('ca-22932a752a9c5831e434','ep-7c30fadee4e3acd3af07','','7c30fadee4e3acd3af07',1,1,'miner',1,0,'{"skill_name":"ship-order","workflow_key":"ship-order","description":"Use when the task is to ship order. Lists the calls that worked, in order.","lists":{"preconditions":[],"steps":["Call `get_order` with `order_id`","Call `ship_order` with `order_id`"],"verification_checkpoints":["`ship_order` returned no error"],"recovery_guidance":[],"applicability_boundaries":["This is the order of calls, not permission to make them: first check that the request and your own rules allow it"]},"tools":["get_order","ship_order"],"names":[],"echoes":[],"conflicted":false,"activated":false,"lessons":[],"score":null}',1.79890348123999786376e+09);
INSERT INTO "votes" VALUES('ca-22932a752a9c5831e434','ep-a6d00e62f5fd33eea1e2','','a6d00e62f5fd33eea1e2',1,1,'miner',1,0,'{"skill_name":"ship-order","workflow_key":"ship-order","description":"Use when the task is to ship order. Lists the calls that worked, in order.","lists":{"preconditions":[],"steps":["Call `get_order` with `order_id`","Call `ship_order` with `order_id`"],"verification_checkpoints":["`ship_order` returned no error"],"recovery_guidance":[],"applicability_boundaries":["This is the order of calls, not permission to make them: first check that the request and your own rules allow it"]},"tools":["get_order","ship_order"],"names":[],"echoes":[],"conflicted":false,"activated":false,"lessons":[],"score":null}',1.79890348124016189574e+09);
CREATE TABLE workers ( id TEXT NOT NULL, host TEXT NOT NULL, pid INTEGER NOT NULL, queues TEXT NOT NULL, concurrency INTEGER NOT NULL, model TEXT NOT NULL, alive_until DOUBLE NOT NULL, PRIMARY KEY (id) );
CREATE INDEX episodes_by_age ON episodes (received_at);
CREATE INDEX episodes_by_user ON episodes (tenant, user);
CREATE INDEX episodes_by_checkout ON episodes (checkout);
CREATE TABLE trials ( episode TEXT NOT NULL, work TEXT NOT NULL, tenant TEXT NOT NULL, family TEXT NOT NULL, skill TEXT NOT NULL, tools TEXT NOT NULL, stopped_at TEXT NOT NULL, succeeded BOOLEAN NOT NULL, completed_at DOUBLE NOT NULL, received_at DOUBLE NOT NULL, PRIMARY KEY (episode, work) );
CREATE INDEX trials_by_work ON trials (work, completed_at, episode);
ALTER TABLE candidates ADD COLUMN work TEXT NOT NULL DEFAULT '';
ALTER TABLE candidates ADD COLUMN waived_at DOUBLE NOT NULL DEFAULT 0;
CREATE INDEX candidates_by_work ON candidates (work);
CREATE INDEX episodes_by_task ON episodes (task);
CREATE INDEX episodes_unexpired ON episodes (received_at) WHERE body IS NOT NULL;
CREATE INDEX episodes_by_skill ON episodes (tenant, skill, skill_digest, received_at);
CREATE INDEX checkouts_by_tenant ON checkouts (tenant);
CREATE INDEX transcripts_by_age ON transcripts (stored_at);
CREATE INDEX transcripts_by_family ON transcripts (family);
CREATE UNIQUE INDEX prompt_lines_by_digest ON prompt_lines (digest);
CREATE UNIQUE INDEX votes_seated ON votes (family, target) WHERE seated = 1;
CREATE INDEX votes_by_target ON votes (target, seated, reflected, completed_at);
CREATE INDEX clusters_by_change ON clusters (change);
CREATE INDEX clusters_by_skill ON clusters (tenant, skill, workflow_key);
CREATE INDEX lessons_by_change ON lessons (change);
CREATE INDEX lessons_by_skill ON lessons (tenant, skill, workflow_key);
CREATE INDEX candidates_by_change ON candidates (change);
CREATE INDEX candidates_by_skill ON candidates (tenant, skill);
CREATE INDEX skills_by_change ON skills (change);
CREATE INDEX skills_by_tenant ON skills (tenant);
CREATE INDEX revisions_by_status ON revisions (status);
CREATE UNIQUE INDEX revisions_by_skill ON revisions (tenant, skill, number);
CREATE INDEX activations_by_age ON activations (at);
CREATE INDEX drafts_by_task ON drafts (task);
CREATE INDEX drafts_by_age ON drafts (created_at);
CREATE INDEX servings_by_lesson ON servings (lesson, at);
CREATE INDEX events_by_subject ON events (subject);
CREATE UNIQUE INDEX jobs_by_subject ON jobs (subject, step);
CREATE INDEX jobs_by_topic ON jobs (topic, state, kind);
CREATE INDEX jobs_in_turn ON jobs (state, queue, priority, id);
CREATE INDEX jobs_by_time ON jobs (state, until);
CREATE INDEX kinds_by_topic ON kinds (topic, waiting);
CREATE INDEX kinds_due ON kinds (due, waiting);
CREATE UNIQUE INDEX runs_by_slot ON runs (slot);
CREATE INDEX calls_by_time ON calls (at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',9);
INSERT INTO "sqlite_sequence" VALUES('events',18);
INSERT INTO "sqlite_sequence" VALUES('prompt_lines',1);
COMMIT;
