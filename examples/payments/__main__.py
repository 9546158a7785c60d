"""One payment comes in time, and one after its checkout has expired."""

from pathlib import Path

from examples.stage import Stage, play


async def story(stage: Stage) -> None:
    def check_out(order: int, total: int, seconds_to_pay: int) -> None:
        print(f"The shop starts checkout-{order}, with {seconds_to_pay} s to pay {total}.")
        basket = {"total": total, "secondsToPay": seconds_to_pay}
        stage.client.schedule_new_workflow("Checkout", input=basket, instance_id=f"checkout-{order}")

    async def pay(order: int, amount: int, status: str) -> None:
        print(f"A payment of {amount} for order {order} is {status}.")
        await stage.rows.write(f"payment-{order}", {"orderId": order, "amount": amount, "status": status})

    check_out(1, 40, seconds_to_pay=600)
    await pay(1, 40, "pending")
    await pay(1, 40, "settled")
    await stage.reaction()
    await stage.ending("checkout-1")

    check_out(2, 15, seconds_to_pay=1)
    await pay(2, 15, "pending")
    await stage.ending("checkout-2")
    await pay(2, 15, "settled")
    await stage.reaction()


play(Path(__file__).parent, "Payment", story)
