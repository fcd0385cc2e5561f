-- A quarter of the rows are further copies of a party, as another system might hold it at another time.
-- Households share an address, and often a family name and a phone. Some have twins, or a junior.
-- Every draw is a hash of a number and a salt, so the rows follow from the seed alone.
create macro draw(n, salt) as (hash(({seed}::bigint << 44) + n * 128 + salt) >> 11) / pow(2, 53);
create macro pick(n, salt, among) as floor(draw(n, salt) * among)::bigint;
create macro zipf(n, salt, among, flat) as floor(flat * pow((among + flat) / flat, draw(n, salt)) - flat)::int;
create macro slip(text, place, letter, digit, kind) as text[:place - 1] || case
    when text[place] between '0' and '9' then digit
    when kind = 0 then letter
    when kind = 1 then ''
    when kind = 2 then letter || text[place]
    else text[place] || text[place] end || text[place + 1:];
create macro entered(text, n, salt, typos, gaps) as case
    when draw(n, salt) < gaps then null
    when n >= {parties} and draw(n, salt + 1) < typos then slip(text, 1 + pick(n, salt + 2, length(text)),
        chr(97 + pick(n, salt + 3, 26)::int), pick(n, salt + 3, 10)::text, pick(n, salt + 4, 4))
    else text end;
create macro sometimes(n, salt, share, otherwise) as if(n >= {parties} and draw(n, salt) < share, n, otherwise);

create table parties as
select party, max(if(party = 0 or draw(party, 0) < 0.7, party, 0)) over (order by party) as head
from range({parties}) t(party);

-- Each attribute is drawn from the number of whoever it belongs to.
create table owners as
select n, party,
    if(draw(party, 2) < 0.02, head, party) as born,
    if(draw(party, 2) > 0.98, head, party) as named,
    sometimes(n, 3, 0.03, if(draw(party, 4) < 0.2, party, head)) as surnamed,
    sometimes(n, 5, 0.15, if(draw(party, 6) < 0.6, party, head)) as phoned,
    sometimes(n, 7, 0.15, head) as housed,
    sometimes(n, 8, 0.2, party) as mailed
from (select n, if(n < {parties}, n, 3 * pick(n, 1, {parties} // 3)) as party from range({rows}) t(n))
join parties using (party);

create view truths as
select n, party, g.name as given, f.name as family, n >= {parties} and draw(n, 9) < 0.02 as is_swapped,
    case pick(n, 10, 100) + if(n < {parties}, 100, 0) when 0 then g.name[1] when 1 then g.name[1]
        when 2 then g.name[:3] when 3 then g.name[:4] else g.name end as called,
    strftime(date '1935-01-01' + pick(born, 11, 26000)::int, '%Y-%m-%d') as dob,
    lower(replace(strip_accents(case pick(mailed, 12, 4) when 0 then g.name || '.' || f.name
        when 1 then g.name[1] || f.name when 2 then g.name || f.name else f.name || '_' || g.name end), ' ', ''))
        || pick(mailed, 13, 9999) || '@'
        || ['gmail', 'gmail', 'gmail', 'yahoo', 'hotmail', 'outlook'][1 + pick(mailed, 14, 6)] || '.com' as email,
    (201 + pick(phoned, 15, 789))::text || 2000000 + pick(phoned, 16, 8000000) as phone,
    floor(pow(10, 4 * draw(housed, 17)))::int || ' ' || s.name || ' '
        || ['Street', 'Avenue', 'Road', 'Drive', 'Lane', 'Court', 'St', 'Ave', 'Rd', 'Dr', 'Ln', 'Ct'][
            1 + pick(housed, 18, 6) + if(n >= {parties} and draw(n, 19) < 0.3, 6, 0)] as street,
    c.name || ['ville', 'ton', 'burg', ' Falls', 'field'][1 + c.rank % 5] as city,
    printf('%05d', 1000 + pick(c.rank * 256 + pick(housed, 20, 2 + 600 // (c.rank - 497)), 21, 98999)) as postcode
from owners
join given g on g.rank = zipf(named, 22, {givens}, 8)
join family f on f.rank = zipf(surnamed, 23, {families}, 12)
join family s on s.rank = zipf(housed, 24, 4000, 5)
join family c on c.rank = 500 + zipf(housed, 25, 2000, 3);

create table people as
select row_number() over (order by draw(n, 26)) as id, party,
    entered(if(is_swapped, family, called), n, 30, 0.12, 0.01) as first_name,
    entered(if(is_swapped, called, family), n, 40, 0.12, 0.005) as last_name,
    entered(dob, n, 50, 0.08, 0.12) as dob,
    entered(email, n, 60, 0.05, 0.25) as email,
    entered(phone, n, 70, 0.05, 0.2) as phone,
    entered(street, n, 80, 0.15, 0.06) as street,
    entered(city, n, 90, 0.06, 0.04) as city,
    entered(postcode, n, 100, 0.04, 0.06) as postcode
from truths order by id;
