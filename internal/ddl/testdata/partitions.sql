CREATE TABLE hits (site int, page int, day int) PARTITION BY LIST (day);
CREATE TABLE by_page (page int, site int, day int);
CREATE TABLE apart (LIKE hits);
CREATE TABLE copied (LIKE hits);
CREATE TABLE whole (LIKE hits);
CREATE TABLE wider (site bigint, page int, day int);
CREATE TABLE own_hits (LIKE hits) PARTITION BY LIST (day);
SELECT create_distributed_table('hits', 'site'), create_distributed_table('by_page', 'page'), create_distributed_table('apart', 'site', shard_count => 3); -- cluster
SELECT create_reference_table('copied'), create_distributed_table('whole', NULL), create_distributed_table('wider', 'site'); -- cluster
INSERT INTO by_page SELECT i * 7, i, 1 FROM generate_series(1, 20) i;
INSERT INTO apart SELECT site, page, 2 FROM by_page;
INSERT INTO copied SELECT site, page, 3 FROM by_page;
INSERT INTO whole SELECT site, page, 4 FROM by_page;
ALTER TABLE own_hits ATTACH PARTITION apart FOR VALUES IN (2); -- refused
ALTER TABLE hits ATTACH PARTITION wider FOR VALUES IN (5);
ALTER TABLE hits ATTACH PARTITION by_page FOR VALUES IN (2);
SELECT site FROM by_page WHERE page = 21;
ALTER TABLE hits ATTACH PARTITION by_page FOR VALUES IN (1);
ALTER TABLE hits ATTACH PARTITION apart FOR VALUES IN (2);
ALTER TABLE hits ATTACH PARTITION copied FOR VALUES IN (3);
ALTER TABLE hits ATTACH PARTITION whole FOR VALUES IN (4);
SELECT count(*), count(DISTINCT site) FROM hits;
SELECT i, (SELECT count(*) FROM hits WHERE site = i) FROM generate_series(1, 20) i ORDER BY i;
SELECT day, page FROM hits WHERE site = 3 ORDER BY day;
CREATE TABLE shares (k int, part float8) PARTITION BY LIST (part);
SELECT create_distributed_table('shares', 'k'); -- cluster
SET extra_float_digits = -5;
CREATE TABLE thirds PARTITION OF shares FOR VALUES IN (1 / 3::float8);
INSERT INTO shares SELECT generate_series(1, 12), 1 / 3::float8;
