create function refuse_audit_change() returns trigger language plpgsql as
$$ begin raise exception 'the audit log is append-only'; end $$;

create trigger audit_refuses_change before update or delete or truncate on audit
for each statement execute function refuse_audit_change();
