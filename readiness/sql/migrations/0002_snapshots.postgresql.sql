create function refuse_old_format() returns trigger language plpgsql as
$$ begin
    if coalesce(new.format, 1) < (select format from ledger) then
        raise exception 'the ledger was upgraded by a later version of readiness; upgrade and restart';
    end if;
    return new;
end $$;

create trigger commits_refuse_old_format before insert on commits
for each row execute function refuse_old_format();
